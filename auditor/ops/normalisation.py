"""Normalisations, Softmax among them."""

from auditor.ops.rule import MICROSOFT, Key, OpRule, Role

_NORMALISATIONS = (
    "BatchNormalization",
    "InstanceNormalization",
    "GroupNormalization",
    "LayerNormalization",
    "SimplifiedLayerNormalization",
    "RMSNormalization",
    "LpNormalization",
    "MeanVarianceNormalization",
    "LRN",
)

RULES: dict[Key, OpRule] = {
    **{("", name): OpRule(Role.NORMALISATION) for name in _NORMALISATIONS},
    (MICROSOFT, "SkipLayerNormalization"): OpRule(Role.NORMALISATION),
    ("", "Softmax"): OpRule(Role.SOFTMAX),
    ("", "LogSoftmax"): OpRule(Role.SOFTMAX),
    (MICROSOFT, "QLinearSoftmax"): OpRule(Role.SOFTMAX, settings=(1, 2, 3, 4), output_scale=3),
}

"""Operators that hide layers, or a whole model, inside themselves."""

from auditor.ops.rule import MICROSOFT, ML, Key, OpRule, Role

_CONTROL_FLOW = ("If", "Loop", "Scan", "SequenceMap")
_ESTIMATORS = (
    "TreeEnsemble",
    "TreeEnsembleClassifier",
    "TreeEnsembleRegressor",
    "LinearClassifier",
    "LinearRegressor",
    "SVMClassifier",
    "SVMRegressor",
)
_FUSED = ("EPContext", "GemmFastGelu", "BiasSplitGelu", "NhwcFusedConv", "MoE", "QMoE")

RULES: dict[Key, OpRule] = {
    **{("", name): OpRule(Role.OPAQUE) for name in _CONTROL_FLOW},
    **{(ML, name): OpRule(Role.OPAQUE) for name in _ESTIMATORS},
    **{(MICROSOFT, name): OpRule(Role.OPAQUE) for name in _FUSED},
}

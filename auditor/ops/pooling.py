"""Pooling over positions."""

from auditor.ops.rule import MICROSOFT, Key, OpRule, Role

_POOLS = ("MaxPool", "AveragePool", "LpPool", "GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool")

RULES: dict[Key, OpRule] = {
    **{("", name): OpRule(Role.POOLING) for name in _POOLS},
    **{
        (MICROSOFT, name): OpRule(Role.POOLING, settings=(1, 2, 3, 4), output_scale=3)
        for name in ("QLinearAveragePool", "QLinearGlobalAveragePool")
    },
}

"""Elementwise arithmetic and reductions."""

from collections.abc import Callable
from functools import reduce

import numpy as np
from scipy.special import erf

from auditor.ops.rule import MICROSOFT, Key, OpRule, Role
from auditor.values import Array

_FUNCTIONS: dict[str, Callable[..., Array]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Pow": np.power,
    "Neg": np.negative,
    "Abs": np.abs,
    "Exp": np.exp,
    "Log": np.log,
    "Sqrt": np.sqrt,
    "Reciprocal": np.reciprocal,
    "Erf": erf,
    "Sin": np.sin,
    "Cos": np.cos,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Where": np.where,
    "Sum": lambda *terms: reduce(np.add, terms),
    "Max": lambda *terms: reduce(np.maximum, terms),
    "Min": lambda *terms: reduce(np.minimum, terms),
}
_REDUCTIONS = ("Mean", "Sum", "Max", "Min", "Prod", "L1", "L2", "LogSumExp", "SumSquare", "LogSum")


def _arithmetic(function: Callable[..., Array]) -> OpRule:
    return OpRule(Role.ARITHMETIC, lambda _, *operands: function(*operands))


RULES: dict[Key, OpRule] = {
    **{("", name): _arithmetic(function) for name, function in _FUNCTIONS.items()},
    **{("", f"Reduce{name}"): OpRule(Role.REDUCTION, settings=(1,)) for name in _REDUCTIONS},
    **{("", name): OpRule(Role.ARITHMETIC) for name in ("Mean", "Affine", "ImageScaler")},
    **{
        (MICROSOFT, name): OpRule(Role.ARITHMETIC, settings=(1, 2, 4, 5, 6, 7), output_scale=6)
        for name in ("QLinearAdd", "QLinearMul")
    },
}

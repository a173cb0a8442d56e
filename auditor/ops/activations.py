"""Activation functions, as single operators and as the formulas that exporters spell out."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir
from scipy.special import erf, expit

from auditor.ops.rule import MICROSOFT, Key, OpRule, Role
from auditor.values import Array

_SELU_ALPHA, _SELU_GAMMA = 1.67326319217681884765625, 1.05070102214813232421875


def _softplus(x: Array) -> Array:
    return np.asarray(np.logaddexp(0, x))


def _elu(x: Array, alpha: float) -> Array:
    return np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0)))


@dataclass(frozen=True)
class Formula:
    """A named activation, with the Lipschitz constant `slope`."""

    function: Callable[[Array], Array]
    slope: float


FORMULAS = {
    "GELU": Formula(lambda x: x * (1 + erf(x / np.sqrt(2))) / 2, 1.13),
    "GELU (tanh)": Formula(
        lambda x: x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))) / 2, 1.13
    ),
    "GELU (sigmoid)": Formula(lambda x: x * expit(1.702 * x), 1.1),
    "SiLU": Formula(lambda x: x * expit(x), 1.1),
    "HardSwish": Formula(lambda x: x * np.clip(x / 6 + 0.5, 0, 1), 1.5),
    "HardSigmoid": Formula(lambda x: np.clip(x / 6 + 0.5, 0, 1), 1 / 6),
    "HardSigmoid (slope 0.2)": Formula(lambda x: np.clip(x / 5 + 0.5, 0, 1), 0.2),
    "Mish": Formula(lambda x: x * np.tanh(_softplus(x)), 1.09),
    "Sigmoid": Formula(expit, 0.25),
    "Softplus": Formula(_softplus, 1),
    "Relu": Formula(lambda x: np.maximum(x, 0), 1),
    "Elu": Formula(lambda x: _elu(x, 1), 1),
}


def _number(node: ir.Node, name: str, default: float) -> float:
    return node.attributes.get_float(name, default)


def _activation(
    function: Callable[..., Array] | None, slope: float | Callable[[ir.Node], float] | None
) -> OpRule:
    if isinstance(slope, int | float):
        constant = slope
        return OpRule(Role.ACTIVATION, function, lambda _: constant)
    return OpRule(Role.ACTIVATION, function, slope)


def _named(name: str) -> OpRule:
    return _activation(lambda _, x: FORMULAS[name].function(x), FORMULAS[name].slope)


def _clip(node: ir.Node, x: Array, low: Array | None = None, high: Array | None = None) -> Array:
    # The limits are attributes before opset 11, and operands from then on.
    raised = np.maximum(x, _number(node, "min", -np.inf) if low is None else low)
    return np.asarray(np.minimum(raised, _number(node, "max", np.inf) if high is None else high))


def _gelu(node: ir.Node, x: Array) -> Array:
    approximate = node.attributes.get_string("approximate", "none") == "tanh"
    return FORMULAS["GELU (tanh)" if approximate else "GELU"].function(x)


def _hard_sigmoid(node: ir.Node, x: Array) -> Array:
    return np.clip(_number(node, "alpha", 0.2) * x + _number(node, "beta", 0.5), 0, 1)


def _selu(node: ir.Node, x: Array) -> Array:
    return _number(node, "gamma", _SELU_GAMMA) * _elu(x, _number(node, "alpha", _SELU_ALPHA))


def _selu_slope(node: ir.Node) -> float:
    alpha = _number(node, "alpha", _SELU_ALPHA)
    return abs(_number(node, "gamma", _SELU_GAMMA)) * max(1, abs(alpha))


def _celu(node: ir.Node, x: Array) -> Array:
    alpha = _number(node, "alpha", 1)
    return np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0) / alpha))


def _swish(default_alpha: float) -> OpRule:
    return _activation(lambda node, x: x * expit(_number(node, "alpha", default_alpha) * x), 1.1)


RULES: dict[Key, OpRule] = {
    **{("", name): _named(name) for name in ("Relu", "Sigmoid", "Softplus", "HardSwish", "Mish")},
    ("", "Tanh"): _activation(lambda _, x: np.tanh(x), 1),
    ("", "Softsign"): _activation(lambda _, x: x / (1 + np.abs(x)), 1),
    ("", "Clip"): OpRule(Role.ACTIVATION, _clip, lambda _: 1, settings=(1, 2)),
    ("", "Gelu"): _activation(_gelu, 1.13),
    ("", "HardSigmoid"): _activation(_hard_sigmoid, lambda node: abs(_number(node, "alpha", 0.2))),
    ("", "LeakyRelu"): _activation(
        lambda node, x: np.where(x > 0, x, _number(node, "alpha", 0.01) * x),
        lambda node: max(1, abs(_number(node, "alpha", 0.01))),
    ),
    ("", "Elu"): _activation(
        lambda node, x: _elu(x, _number(node, "alpha", 1)),
        lambda node: max(1, abs(_number(node, "alpha", 1))),
    ),
    ("", "Selu"): _activation(_selu, _selu_slope),
    ("", "Celu"): _activation(_celu, None),
    ("", "Swish"): _swish(1),
    ("", "PRelu"): _activation(lambda _, x, slope: np.where(x > 0, x, slope * x), None),
    ("", "ThresholdedRelu"): _activation(
        lambda node, x: np.where(x > _number(node, "alpha", 1), x, 0), None
    ),
    ("", "Sign"): _activation(lambda _, x: np.sign(x), None),
    ("", "Shrink"): _activation(None, None),
    ("", "ScaledTanh"): _activation(None, None),
    ("", "ParametricSoftplus"): _activation(None, None),
    (MICROSOFT, "Gelu"): _named("GELU"),
    (MICROSOFT, "FastGelu"): _named("GELU (tanh)"),
    (MICROSOFT, "QuickGelu"): _swish(1.702),
}

"""Which output holds the scores, and what the graph has already done to them."""

from dataclasses import dataclass
from typing import Literal

import onnx_ir as ir

from auditor.errors import SpecError
from auditor.graph.model import Model
from auditor.ops import Role, rule_for

Form = Literal["linear", "softmax", "log_softmax", "sigmoid", "unknown"]


@dataclass(frozen=True, eq=False)
class Head:
    output: str
    """The output that is scored."""
    form: Form
    """What made the output. `linear` is a weighted layer with nothing to squash it."""
    logits: ir.Value
    """The scores before any final softmax or activation."""
    label: str | None
    """An output in which the model names the class that it predicts."""
    rivals: tuple[str, ...]
    """Other outputs that could have been meant, when the user chose none."""


def find_head(model: Model, chosen: str | None) -> Head:
    names = [output.name for output in model.outputs]
    if chosen is not None and chosen not in names:
        raise SpecError(f"`output` is '{chosen}', but the model's outputs are: {', '.join(names)}.")
    values = dict(zip(names, model.graph.outputs, strict=True))
    labels = [name for name in names if _is_label(model, values[name])]
    numeric = [output.name for output in model.outputs if output.dtype.kind != "O"]
    scores = [name for name in numeric if name not in labels]
    output = chosen or (scores or labels or names)[0]
    if output in labels and len(scores) == 1 and len(labels) == 1:
        output = scores[0]
    form, logits = _unwrap(model, values[output])
    belongs = len(labels) == 1 and len(scores) <= 1
    return Head(
        output=output,
        form=form,
        logits=logits,
        label=output if output in labels else labels[0] if belongs else None,
        rivals=() if chosen else tuple(name for name in scores or labels if name != output),
    )


def before_copies(value: ir.Value, *more: Role) -> ir.Value:
    """The tensor that `value` is a reshaped or converted copy of."""
    while (node := value.producer()) is not None and node.inputs and node.inputs[0] is not None:
        if rule_for(node).role not in (Role.COPY, Role.RESHAPE, *more):
            break
        value = node.inputs[0]
    return value


def _made_by(value: ir.Value | None, *op_types: str) -> ir.Node | None:
    node = None if value is None else before_copies(value).producer()
    if node is not None and node.op_type == "Expand" and "Expand" not in op_types:
        return _made_by(node.inputs[0], *op_types)
    return node if node is not None and node.op_type in op_types else None


def _is_label(model: Model, value: ir.Value) -> bool:
    source = before_copies(value)
    node = source.producer()
    if node is None:
        return False
    if node.op_type in ("ArrayFeatureExtractor", "Gather") and model.classes is not None:
        return _made_by(node.inputs[1], "ArgMax") is not None
    return node.op_type == "ArgMax" or (node.op_type.endswith("Classifier") and source.index() == 0)


def _unwrap(model: Model, output: ir.Value) -> tuple[Form, ir.Value]:
    source = before_copies(output)
    node = source.producer()
    if node is None or not node.inputs or (first := node.inputs[0]) is None:
        return "unknown", output
    if node.op_type == "ArgMax":
        return "unknown", _unwrap(model, first)[1]
    if rule_for(node).role is Role.SOFTMAX:
        return ("log_softmax" if node.op_type == "LogSoftmax" else "softmax"), first
    if node.op_type == "Log":
        form, logits = _unwrap(model, first)
        return ("log_softmax", logits) if form == "softmax" else ("unknown", output)
    if (spelt_out := _spelt_out_softmax(node)) is not None:
        return "softmax", spelt_out
    if (sigmoid := _complementary_sigmoid(model, node)) is not None:
        return "softmax", sigmoid
    for activation in model.activations:
        if activation.output is source:
            return ("sigmoid" if activation.name == "Sigmoid" else "unknown"), activation.input
    return ("linear" if _is_linear(model, node) else "unknown"), output


def _spelt_out_softmax(node: ir.Node) -> ir.Value | None:
    """The x of exp(x) / sum(exp(x)), whether or not its maximum is subtracted first."""
    if node.op_type != "Div":
        return None
    exp, total = _made_by(node.inputs[0], "Exp"), _made_by(node.inputs[1], "ReduceSum")
    if exp is None or total is None or _made_by(total.inputs[0], "Exp") is not exp:
        return None
    shift = _made_by(exp.inputs[0], "Sub")
    if shift is not None and _made_by(shift.inputs[1], "ReduceMax", "Max"):
        return shift.inputs[0]
    return exp.inputs[0]


def _complementary_sigmoid(model: Model, node: ir.Node) -> ir.Value | None:
    """The z of [1 - sigmoid(z), sigmoid(z)], as scikit-learn writes a binary classifier."""
    if node.op_type != "Concat" or len(node.inputs) != 2:
        return None
    rest, sigmoid = _made_by(node.inputs[0], "Sub"), _made_by(node.inputs[1], "Sigmoid")
    if rest is None or sigmoid is None or _made_by(rest.inputs[1], "Sigmoid") is not sigmoid:
        return None
    return sigmoid.inputs[0] if model.constants.scalar(rest.inputs[0]) == 1 else None


def _is_linear(model: Model, node: ir.Node | None) -> bool:
    """Whether a weighted layer lies behind `node`, with only scaling and pooling between."""
    while node is not None:
        role, variables = rule_for(node).role, model.constants.variables(node)
        if role in (Role.DENSE, Role.CONVOLUTION):
            return True
        passes = role in (Role.COPY, Role.RESHAPE, Role.POOLING, Role.NORMALISATION)
        if not variables or not (passes or node.op_type in ("Add", "Mul", "Div", "ReduceMean")):
            return False
        node = variables[0].producer()
    return False

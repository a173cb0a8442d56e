"""The tensor whose largest element is the model's decision, for checks that prove things of it.

`Head.logits` is good enough to guide a search, but not for a proof: a final ReLU or sigmoid can
round a lead to a tie, and a softmax over another axis can reverse it.
"""

import math
from dataclasses import dataclass, replace

import onnx_ir as ir

from auditor.errors import NotApplicableError
from auditor.graph.head import before_copies
from auditor.graph.network import Network
from auditor.ops import Role, describe, rule_for


@dataclass(frozen=True, eq=False)
class Decision:
    network: Network
    """With the deciding tensor as its `head.logits`."""
    width: int
    """The number of scores in a row."""
    squashed: bool
    """Whether a lone score goes through a sigmoid to become the output."""
    paired: bool
    """Whether a lone score becomes two probabilities, of which the larger wins."""


def find_decision(network: Network) -> Decision:
    """Walks back from the deciding output for as long as each node keeps the winner ahead."""
    head = network.head
    name = head.label or head.output
    value = next(output for output in network.model.graph.outputs if output.name == name)
    if head.label is not None:
        value = _scores_behind(value, network)
    lone, squashed = _width(value, network) == 1, False
    while (node := value.producer()) is not None and value is not head.logits:
        squashes = lone and not squashed and node.op_type == "Sigmoid"
        if _is_complement(node, network):
            value = head.logits
        elif squashes or _keeps_the_winner(node, network):
            assert node.inputs[0] is not None
            value, squashed = node.inputs[0], squashed or squashes
        else:
            break
    if value is not head.logits:
        network = replace(network, head=replace(head, logits=value))
    width = _width(value, network)
    return Decision(network, width, squashed, paired=width == 1 and not lone)


def _scores_behind(label: ir.Value, network: Network) -> ir.Value:
    node = before_copies(label).producer()
    if node is not None and node.op_type in ("ArrayFeatureExtractor", "Gather"):
        table, choice = node.inputs
        if choice is not None and not network.model.constants.is_variable(table):
            node = before_copies(choice).producer()
    if node is None or node.op_type != "ArgMax" or (scores := node.inputs[0]) is None:
        source = "an input" if node is None else f"the {describe(node)}"
        raise NotApplicableError(
            f"The label '{label.name}' comes from {source}, not from the largest of a network's "
            "scores. Judge this model with the checks that use data."
        )
    _require_across_classes(node, [node.attributes.get_int("axis", 0)], network)
    return scores


def _keeps_the_winner(node: ir.Node, network: Network) -> bool:
    role, source = rule_for(node).role, node.inputs[0] if node.inputs else None
    if source is None or node.domain:
        return False
    if node.op_type in ("Softmax", "LogSoftmax"):
        rank, modern = len(network.tensor(source).shape), (network.model.opset or 0) >= 13
        axis = node.attributes.get_int("axis", -1 if modern else 1) % rank
        _require_across_classes(node, [axis] if modern else list(range(axis, rank)), network)
        return True
    if node.op_type == "Log":
        before = before_copies(source).producer()
        return before is not None and before.op_type == "Softmax"
    if node.op_type == "Cast":
        return network.tensor(node.outputs[0]).dtype.kind == "f"
    return role is Role.RESHAPE or node.op_type == "Identity"


def _is_complement(node: ir.Node, network: Network) -> bool:
    """Whether it makes the [1 - sigmoid(z), sigmoid(z)] that the head was found through."""
    head = network.head
    if node.op_type != "Concat" or head.form != "softmax" or _width(head.logits, network) != 1:
        return False
    output = next(value for value in network.model.graph.outputs if value.name == head.output)
    return before_copies(output) is node.outputs[0]


def _require_across_classes(node: ir.Node, axes: list[int], network: Network) -> None:
    assert node.inputs[0] is not None
    tensor, width = network.tensor(node.inputs[0]), _width(node.inputs[0], network)
    over_rows = network.rows > 1 and tensor.batch_axis in [a % len(tensor.shape) for a in axes]
    if over_rows or width == 1 or math.prod(tensor.shape[axis] for axis in axes) != width:
        raise NotApplicableError(
            f"The {describe(node)} does not run across each row's classes, so a lead in the "
            "logits need not decide the class. Export it over the class axis."
        )


def _width(value: ir.Value, network: Network) -> int:
    return math.prod(network.tensor(value).shape) // network.rows

"""Which tensors depend on the input, and the values of those that do not."""

from collections.abc import Iterator

import numpy as np
import onnx_ir as ir

from auditor.graph.builder import name_of
from auditor.graph.external import ExternalData
from auditor.ops import Role, rule_for
from auditor.values import Array

_FOLDABLE = {Role.COPY, Role.RESHAPE, Role.TRANSPOSE, Role.REARRANGE, Role.ARITHMETIC}
_FOLDABLE |= {Role.REDUCTION, Role.ACTIVATION, Role.DENSE}
# The reference evaluator has these only at recent opsets, which accept the older forms too.
_EVALUATED_FROM = {"QuantizeLinear": 21, "DequantizeLinear": 21}


def operands(node: ir.Node) -> Iterator[ir.Value]:
    """The node's inputs, and the outer tensors that its subgraphs read."""
    yield from (value for value in node.inputs if value is not None)
    for attribute in node.attributes.values():
        if attribute.type == ir.AttributeType.GRAPH:
            for inner in attribute.as_graph():
                yield from operands(inner)


class Constants:
    """Tells weights from activations, and reads weights from behind Reshape, Cast and the like."""

    def __init__(self, model: ir.Model, external: ExternalData) -> None:
        self._opset = model.opset_imports.get("", 13)
        self._external = external
        self._variables = set(model.graph.inputs)
        for node in model.graph:
            reads_values = rule_for(node).role is not Role.METADATA
            if reads_values and any(value in self._variables for value in operands(node)):
                self._variables.update(node.outputs)

    def is_variable(self, value: ir.Value | None) -> bool:
        """Whether the tensor depends on the input's values. Its shape alone does not count."""
        return value in self._variables

    def variables(self, node: ir.Node) -> list[ir.Value]:
        return [value for value in node.inputs if value is not None and value in self._variables]

    def read(self, tensor: ir.TensorProtocol) -> Array:
        if isinstance(tensor, ir.ExternalTensor):
            return self._external.read(tensor)
        return tensor.numpy()

    def value(self, value: ir.Value | None) -> Array | None:
        """The tensor's values, or None if they are not known before the model runs."""
        if value is None or value in self._variables:
            return None
        if value.const_value is not None:
            return self.read(value.const_value)
        node = value.producer()
        if node is None:
            return None
        if node.op_type == "CastLike":  # Its second operand gives only a type.
            return self.value(node.inputs[0])
        return self._fold(node, value) if rule_for(node).role in _FOLDABLE else None

    def scalar(self, value: ir.Value | None) -> float | None:
        """The one number that fills the tensor, if it is a constant of that kind."""
        array = self.value(value)
        if array is None or array.size == 0 or array.dtype.kind in "OSU":
            return None
        return float(array.flat[0]) if (array == array.flat[0]).all() else None

    def _fold(self, node: ir.Node, wanted: ir.Value) -> Array | None:
        from onnx.reference import ReferenceEvaluator  # Slow to import, and seldom needed.

        known = {}
        for operand in operands(node):
            if (array := self.value(operand)) is None:
                return None
            known[name_of(operand)] = array
        proto = ir.serde.serialize_node(node)
        proto.domain = ""
        opset = max(self._opset, _EVALUATED_FROM.get(node.op_type, 0))
        try:
            with np.errstate(all="ignore"):
                results = ReferenceEvaluator(proto, opsets={"": opset}).run(None, known)
        except Exception:  # It raises many kinds of error for forms that it lacks.
            return None
        return np.asarray(list(results)[node.outputs.index(wanted)])

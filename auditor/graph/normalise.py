"""Bring every exporter's habits to one form.

Afterwards functions are inlined, constants are initializers and nothing else is, fused operators
are split, nodes are sorted, and no intermediate tensor declares a shape. The opset stays the
model's own, because the version converter breaks real files.
"""

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir.passes import common as passes

from auditor.graph.unfuse import unfuse


def normalise(proto: onnx.ModelProto) -> ir.Model:
    """A normalised model that shares its weights with `proto`, whose meaning is unchanged."""
    _densify(proto.graph)
    model = _deserialise(proto)
    model.ir_version = max(model.ir_version, 4)  # Before 4, every initializer is also an input.
    passes.TopologicalSortPass()(model)
    passes.InlinePass()(model)
    passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    passes.RemoveInitializersFromInputsPass()(model)
    unfuse(model)
    passes.TopologicalSortPass()(model)
    passes.IdentityEliminationPass()(model)
    passes.RemoveUnusedNodesPass()(model)
    passes.NameFixPass()(model)
    for node in model.graph:
        for value in node.outputs:
            value.shape = None
    return model


def _deserialise(proto: onnx.ModelProto) -> ir.Model:
    """onnx-ir has no map type, so values of that type reach it untyped."""
    values = (*proto.graph.input, *proto.graph.output, *proto.graph.value_info)
    maps = [(value, value.type.SerializeToString()) for value in values if _has_map(value.type)]
    for value, _ in maps:
        value.ClearField("type")
    try:
        return ir.serde.deserialize_model(proto)
    finally:
        for value, declared in maps:
            value.type.ParseFromString(declared)


def _has_map(declared: onnx.TypeProto) -> bool:
    if declared.HasField("sequence_type"):
        return _has_map(declared.sequence_type.elem_type)
    return bool(declared.HasField("map_type"))


def _densify(graph: onnx.GraphProto) -> None:
    """onnx-ir drops sparse initializers. The runtime makes them dense too."""
    for sparse in graph.sparse_initializer:
        if onnx.TensorProto.EXTERNAL in (sparse.values.data_location, sparse.indices.data_location):
            raise ValueError(f"the sparse tensor '{sparse.values.name}' is stored externally")
        values = onnx.numpy_helper.to_array(sparse.values)
        indices = onnx.numpy_helper.to_array(sparse.indices)
        dense = np.zeros(tuple(sparse.dims), values.dtype)
        if indices.ndim == 1:
            dense.flat[indices] = values
        else:
            dense[tuple(indices.T)] = values
        graph.initializer.append(onnx.numpy_helper.from_array(dense, sparse.values.name))
    del graph.sparse_initializer[:]

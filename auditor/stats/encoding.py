"""States as JSON and plain arrays, and back, without pickling."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from auditor.values import Array


class UnstorableError(Exception):
    """A state holds something other than arrays, numbers, text and the usual containers."""


def encode(state: Any, arrays: dict[str, Array]) -> Any:
    """The state as JSON. Its arrays are added to `arrays`, uncopied."""
    if isinstance(state, np.ndarray | np.generic) and not state.dtype.hasobject:
        name = str(len(arrays))
        arrays[name] = np.asarray(state)
        return {"array" if isinstance(state, np.ndarray) else "scalar": name}
    if isinstance(state, float):
        return {"float": state.hex()}  # JSON has no infinity.
    if state is None or isinstance(state, int | str):
        return state
    if type(state) is dict:
        return {"dict": [[encode(part, arrays) for part in item] for item in state.items()]}
    if type(state) in (list, tuple):
        return {type(state).__name__: [encode(item, arrays) for item in state]}
    if type(state) in _records().values():
        return {_signature(type(state)): [encode(item, arrays) for item in state]}
    raise UnstorableError(type(state).__name__)


def decode(encoded: Any, arrays: Mapping[str, Array]) -> Any:
    """Raises UnstorableError for a type that this version does not know."""
    if not isinstance(encoded, dict):
        return encoded
    ((kind, content),) = encoded.items()
    match kind:
        case "array":
            return arrays[content]
        case "scalar":
            return arrays[content][()]
        case "float":
            return float.fromhex(content)
        case "dict":
            return {decode(key, arrays): decode(value, arrays) for key, value in content}
    items = [decode(item, arrays) for item in content]
    if kind in ("list", "tuple"):
        return items if kind == "list" else tuple(items)
    if (record := _records().get(kind)) is None:
        raise UnstorableError(kind)
    return record(*items)


def _records() -> dict[str, Any]:
    """The auditor's own named tuples. A file chooses among them, and never causes an import."""
    return {
        _signature(kind): kind
        for kind in tuple.__subclasses__()
        if kind.__module__.startswith("auditor.") and hasattr(kind, "_fields")
    }


def _signature(kind: Any) -> str:
    """With the fields, so that a state of another layout is never taken for this one."""
    return f"{kind.__module__}.{kind.__qualname__}({', '.join(kind._fields)})"

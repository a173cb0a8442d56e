"""States as JSON and plain arrays, and back, without pickling."""

import sys
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from auditor.values import Array

_HOMES = ("auditor.stats.", "auditor.methods.")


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
    if _is_record(kind := type(state)) and _record(_signature(kind)) is kind:
        return {_signature(kind): [encode(getattr(state, name), arrays) for name in _names(kind)]}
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
    if (record := _record(kind)) is None:
        raise UnstorableError(kind)
    return record(*items)


def _record(signature: str) -> Any:
    """A file chooses among the types that are loaded, and never causes an import."""
    module, _, name = signature.partition("(")[0].rpartition(".")
    kind = vars(sys.modules[module]).get(name) if _is_ours(module) else None
    return kind if _is_record(kind) and _signature(kind) == signature else None


def _is_ours(module: str) -> bool:
    return module.startswith("auditor.") and module in sys.modules


def _is_record(kind: Any) -> bool:
    """The auditor's own named tuples, and those of its dataclasses that only hold values."""
    if not isinstance(kind, type) or not _is_ours(kind.__module__):
        return False
    if is_dataclass(kind):
        return kind.__module__.startswith(_HOMES) and not hasattr(kind, "__post_init__")
    return issubclass(kind, tuple) and hasattr(kind, "_fields")


def _names(kind: Any) -> list[str]:
    return [field.name for field in fields(kind)] if is_dataclass(kind) else list(kind._fields)


def _signature(kind: Any) -> str:
    """With the fields, so that a state of another layout is never taken for this one."""
    return f"{kind.__module__}.{kind.__qualname__}({', '.join(_names(kind))})"

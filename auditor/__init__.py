"""Audit a neural network from its ONNX file alone."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from auditor.errors import AuditorError

if TYPE_CHECKING:
    from auditor.api import profile, run
    from auditor.report import Report
    from auditor.spec import Spec

__all__ = ["AuditorError", "Report", "Spec", "profile", "run"]

_HOMES = {
    "profile": "auditor.api",
    "run": "auditor.api",
    "Report": "auditor.report",
    "Spec": "auditor.spec",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `auditor --help` does not load NumPy or the runtime.
    if name == "__version__":
        return import_module("importlib.metadata").version("onnx-auditor")
    if name not in _HOMES:
        raise AttributeError(f"module 'auditor' has no attribute '{name}'")
    return getattr(import_module(_HOMES[name]), name)

"""The one place that imports onnxruntime, so that it starts silent and offline."""

import os

# The official builds send telemetry unless this is set before they initialise.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

from auditor.errors import DeviceError

try:
    import onnxruntime as ort

    ort.disable_telemetry_events()
except (ImportError, AttributeError) as error:
    raise DeviceError(
        f"onnxruntime does not import ({error}). Removing one of onnxruntime and onnxruntime-gpu "
        "breaks the other: uninstall both, then install one."
    ) from error

FATAL_ONLY = 4
ort.set_default_logger_severity(FATAL_ONLY)

__all__ = ["FATAL_ONLY", "ort"]

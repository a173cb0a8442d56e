"""Record what was audited, and with what."""

import os
import platform
from datetime import UTC, datetime
from importlib.metadata import version

from auditor.errors import SpecError
from auditor.graph.model import Model
from auditor.report import Provenance
from auditor.runtime.devices import runtime_version


def provenance(model: Model, provider: str | None, seed: int, created: str) -> Provenance:
    packages = {name: version(name) for name in ("onnx-auditor", "onnx", "numpy")}
    return Provenance(
        created=created,
        model_sha256=model.sha256,
        external_data_sha256=model.external.digests(),
        versions=packages | {"onnxruntime": runtime_version(), "python": platform.python_version()},
        provider=provider,
        seed=seed,
    )


def timestamp() -> str:
    """Now, or SOURCE_DATE_EPOCH where a build wants to be reproducible."""
    epoch = os.environ.get("SOURCE_DATE_EPOCH")
    try:
        moment = datetime.fromtimestamp(int(epoch), UTC) if epoch else datetime.now(UTC)
    except (ValueError, OverflowError, OSError):
        raise SpecError(f"SOURCE_DATE_EPOCH is '{epoch}', not a number of seconds.") from None
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")

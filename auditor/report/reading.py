"""Read a saved report."""

import json
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from auditor import limits
from auditor.errors import ReportError
from auditor.report.document import Report


def read_report(path: str | PathLike[str]) -> Report:
    """Raises ReportError if the file is missing, damaged or from a newer version."""
    path = Path(path)
    values = _read_json(path)
    version = values.get("schema_version") if isinstance(values, dict) else None
    if not isinstance(version, int):
        raise ReportError(f"{path} is not an auditor report: it has no `schema_version`.")
    if version > Report.model_fields["schema_version"].default:
        raise ReportError(f"{path} is a version {version} report: upgrade onnx-auditor to read it.")
    try:
        return Report.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise ReportError(
            f"The report {path} is damaged at `{where}`: {first['msg']}. Run the audit again."
        ) from None


def _read_json(path: Path) -> Any:
    if path.is_dir():
        raise ReportError(f"{path} is a folder. Name the report itself: {path / 'report.json'}.")
    try:
        return json.loads(limits.JSON_BYTES.read(path, ReportError))
    except FileNotFoundError:
        raise ReportError(f"The report {path} does not exist.") from None
    except OSError as error:
        raise ReportError(f"The report {path} cannot be read: {error.strerror}.") from None
    except RecursionError:
        raise ReportError(limits.JSON_DEPTH.message(path)) from None
    except ValueError:
        raise ReportError(
            f"{path} is not valid JSON: it is damaged, or it is not the report.json of a run."
        ) from None

"""A run's folder, which never holds an earlier result under the name of the current one."""

import os
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile

from auditor.errors import OutputError
from auditor.render import FORMATS
from auditor.report import Report
from auditor.report.sheets import sheet_file
from auditor.storage import write_together, writing_to

_FILES = {"report.json": ""} | {known.file: known.opening for known in FORMATS.values()}


def default_folder(name: str) -> Path:
    """`reports/<name>`. A name is free text, so it must not be able to leave that folder."""
    return Path("reports") / (re.sub(r"[^\w. -]+", "-", name).strip(". ")[:100] or "audit")


def clear_the_way(folder: Path, baseline: Path | None) -> None:
    """Rename an earlier report, so that it cannot pass for the result of a run that fails."""
    _spare_baseline(baseline, folder)
    with writing_to(folder, " Any report there is from an earlier run."):
        for name, opening in _FILES.items():
            if _starts_with(folder / name, opening):
                (folder / name).replace(folder / f"previous-{name}")


def _starts_with(path: Path, opening: str) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(opening)) == opening.encode()


def _spare_baseline(baseline: Path | None, folder: Path) -> None:
    """A baseline that each run replaced would let a model decline by one allowed drop at a time."""
    if baseline is None:
        return
    written = [folder / f"{prefix}{name}" for name in _FILES for prefix in ("", "previous-")]
    for path in (folder, *written):
        same = os.path.realpath(path) == os.path.realpath(baseline)
        with suppress(OSError):
            same = same or path.samefile(baseline)  # A file system may ignore case.
        if same:
            raise OutputError(
                f"This run would overwrite its baseline {baseline}. Copy the baseline out of "
                f"{folder}, or choose another folder with --out."
            )


def require_writable(folder: Path) -> None:
    """Find out before the slow work, and without leaving an empty folder if that fails."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    with writing_to(folder), TemporaryFile(dir=existing):
        pass


def save(report: Report, folder: Path, formats: Collection[str]) -> None:
    texts = {sheet_file(name): r.sheet.as_csv() for name, r in report.checks.items() if r.sheet}
    texts |= {FORMATS[name].file: FORMATS[name].render(report) for name in ("html", *formats)}
    # The JSON comes last: it is what pipelines read, and it exists only if all went well.
    texts["report.json"] = report.model_dump_json(indent=2) + "\n"
    write_together({folder / name: text for name, text in texts.items()})
    with writing_to(folder):
        for name in _FILES:
            (folder / f"previous-{name}").unlink(missing_ok=True)

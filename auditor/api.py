"""The Python interface. The command line is a thin layer over it."""

import os
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from auditor.audit.auditing import audit
from auditor.audit.profiling import make_profile
from auditor.engine.execute import Progress
from auditor.errors import OutputError
from auditor.render import FORMATS
from auditor.report import Report
from auditor.report.sheets import sheet_file
from auditor.spec import SpecLike, load_spec
from auditor.stats.saved import is_profile, write_profile
from auditor.storage import write_atomically, writing_to

_FILES = {"report.json": ""} | {known.file: known.opening for known in FORMATS.values()}


def run(
    spec: SpecLike,
    *,
    reference: Any = None,
    test: Any = None,
    out: str | PathLike[str] | None = None,
    formats: Collection[str] = (),
    baseline: str | PathLike[str] | None = None,
    overrides: Mapping[str, Any] | None = None,
    device: str = "auto",
    scheduler: str | None = None,
    cache: bool = True,
    progress: Progress | None = None,
) -> Report:
    """Audit a model. A failed gate is a verdict in the report; bad input raises AuditorError.

    Args:
        spec: A YAML file, an ONNX file, a mapping or a `Spec`.
        reference: Replaces the spec's reference data: a path, an array, an `(inputs, labels)`
            pair, or a mapping of named arrays.
        test: Replaces its test data, likewise.
        out: A folder for `report.json` and `report.html`. Without it, nothing is written.
        formats: More to write there: `markdown`, `junit`, `sarif`, `cyclonedx` or `in-toto`.
        baseline: An earlier `report.json`, for `max_drop` and `max_rise` gates.
        overrides: Values for dotted spec keys, such as `{"checks.coverage.k": 3}`.
        device: `auto`, `cpu` or `cuda`.
        scheduler: The address of a Dask scheduler, whose workers then read the data.
        cache: Whether to reuse and keep statistics of the reference data on disk.
        progress: Called with a pass's name, its rows done and its rows in all.
    """
    _require_formats(formats, out)
    earlier = None if baseline is None else Path(baseline)
    if out is not None:
        _spare_baseline(earlier, Path(out))
        retire_report(Path(out))
    settings = load_spec(spec, data={"reference": reference, "test": test}, overrides=overrides)
    if out is not None:
        require_writable(Path(out))
    report = audit(
        settings,
        baseline=earlier,
        device=device,
        scheduler=scheduler,
        cache=cache,
        progress=progress,
    )
    if out is not None:
        _save(report, Path(out), formats)
    return report


def profile(
    spec: SpecLike,
    out: str | PathLike[str],
    *,
    reference: Any = None,
    per_input: bool = False,
    overrides: Mapping[str, Any] | None = None,
    device: str = "auto",
    progress: Progress | None = None,
) -> tuple[str, ...]:
    """Save the reference statistics in the file `out`, which `run` accepts as its `reference`.

    `per_input` also stores values of single inputs. The other arguments are those of `run`.
    Returns notes on what the spec's checks will lack.
    """
    path = Path(out)
    settings = load_spec(spec, data={"reference": reference}, overrides=overrides)
    require_writable(path.parent)
    if path.exists() and not is_profile(path):
        raise OutputError(f"{path} exists and is not a profile. Choose another name with --out.")
    made = make_profile(settings, per_input=per_input, device=device, progress=progress)
    write_profile(path, made.profile)
    return made.notes


def default_folder(name: str) -> Path:
    """`reports/<name>`. A name is free text, so it must not be able to leave that folder."""
    return Path("reports") / (re.sub(r"[^\w. -]+", "-", name).strip(". ")[:100] or "audit")


def retire_report(folder: Path) -> None:
    """Rename an earlier report, so that it cannot pass for the result of a run that fails."""
    with writing_to(folder):
        for name, opening in _FILES.items():
            if _starts_with(folder / name, opening):
                (folder / name).replace(folder / f"previous-{name}")


def _starts_with(path: Path, opening: str) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(opening)) == opening.encode()


def _require_formats(formats: Collection[str], out: object) -> None:
    if unknown := [name for name in formats if name not in FORMATS]:
        raise OutputError(f"There is no format {unknown[0]!r}. Choose from: {', '.join(FORMATS)}.")
    if formats and out is None:
        raise OutputError("`formats` are written to a folder: give `out` too.")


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


def _save(report: Report, folder: Path, formats: Collection[str]) -> None:
    for check_id, result in report.checks.items():
        if result.sheet is not None:
            write_atomically(folder / sheet_file(check_id), result.sheet.as_csv())
    # The JSON comes last: it is what pipelines read, and it exists only if all went well.
    texts = {FORMATS[name].file: FORMATS[name].render(report) for name in ("html", *formats)}
    texts["report.json"] = report.model_dump_json(indent=2) + "\n"
    for name, text in texts.items():
        write_atomically(folder / name, text)
    with writing_to(folder):
        for name in _FILES:
            (folder / f"previous-{name}").unlink(missing_ok=True)

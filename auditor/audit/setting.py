"""Open what a spec names, and bring the model and the data together."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from auditor.audit.task import resolve_task
from auditor.checks.check import REMAINDER, Subject
from auditor.data import Split, open_split
from auditor.data.configs import resolve_config
from auditor.engine.prepare import network_without_data, probe_for
from auditor.errors import DataError, NotApplicableError, SpecError
from auditor.graph.head import find_head
from auditor.graph.model import Model, load
from auditor.report import Finding
from auditor.runtime.calibrate import open_original
from auditor.runtime.probe import Probe
from auditor.spec import Spec

_RANGE_ROWS = 64


@dataclass(frozen=True, eq=False)
class Setting:
    subject: Subject
    probe: Probe | None
    """None when there is no data to run."""
    findings: tuple[Finding, ...] = ()


def open_setting(spec: Spec, provider: str) -> Setting:
    model = load(spec.folder / spec.model)
    head = find_head(model, spec.output)
    try:
        splits = _open_splits(spec, model)
    except (DataError, SpecError):
        open_original(model, provider)  # If the model cannot load at all, say that instead.
        raise
    preprocess = resolve_config(spec.preprocess, spec.folder)
    findings = [*_data_findings(splits), *_range_findings(spec, splits)]
    if splits:
        probe = probe_for(model, head, spec.neurons, splits, provider)
        network = probe.network
        findings += [Finding(level="note", message=note) for note in probe.notes]
    else:
        probe = None
        network = network_without_data(model, head, spec.neurons, preprocess)
    checks = spec.chosen_checks.values()
    if set(splits) == {"test"} and any("reference" in check.splits for check in checks):
        findings += _set_reference_aside(splits)
    subject = Subject(
        network,
        splits,
        training_size=spec.training_size,
        preprocess=preprocess,
        input_range=spec.input_range,
        seed=spec.seed,
    )
    if probe is not None and "test" in splits and any(check.labelled for check in checks):
        try:
            subject = replace(subject, task=resolve_task(spec, probe, splits["test"]))
        except NotApplicableError as reason:
            subject = replace(subject, unscorable=str(reason))
    return Setting(subject, probe, tuple(findings))


def _open_splits(spec: Spec, model: Model) -> dict[str, Split]:
    return {
        name: open_split(
            name, source, spec.preprocess, model.inputs, base=spec.folder, seed=spec.seed
        )
        for name, source in spec.data
        if source is not None
    }


def _data_findings(splits: dict[str, Split]) -> Iterator[Finding]:
    findings = (finding for split in splits.values() for finding in split.findings)
    yield from dict.fromkeys(findings)


def _range_findings(spec: Spec, splits: dict[str, Split]) -> Iterator[Finding]:
    if spec.input_range is None:
        return
    low, high = spec.input_range
    slack = 1e-6 * (high - low)
    for name, split in splits.items():
        sample = split.sample(_RANGE_ROWS)
        values = sample.read(0, len(sample)).inputs[split.primary]
        if values.min() < low - slack or values.max() > high + slack:
            yield Finding(
                level="warning",
                message=f"The {name} data runs from {values.min():g} to {values.max():g}, outside "
                f"the `input_range` of [{low:g}, {high:g}].",
                remedy="The range applies after `preprocess.scale` and before `mean` and `std`: "
                "correct the scale or the range.",
            )


def _set_reference_aside(splits: dict[str, Split]) -> list[Finding]:
    test = splits["test"]
    if len(test) < 2:
        return []
    reference, remainder = test.divide(len(test) // 2)
    splits |= {"reference": reference.renamed("reference"), REMAINDER: remainder}
    return [
        Finding(
            level="warning",
            message=f"No reference data was given, so {len(reference):,} of the {len(test):,} test "
            f"rows were set aside as the reference. Coverage describes the other "
            f"{len(remainder):,}; performance uses them all.",
            remedy="Pass the training data, or data like it, with --reference.",
        )
    ]

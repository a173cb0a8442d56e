"""What a reader needs first, worst first. The page and the terminal both start from it."""

from dataclasses import dataclass

from auditor.render import numbers, wording
from auditor.report import Finding, GateResult, Metric, Report, Result


@dataclass(frozen=True)
class GateRow:
    gate: GateResult
    label: wording.Label
    metric: Metric | None
    value: str
    limit: str


def gates(report: Report) -> list[GateRow]:
    order = list(wording.GATES)
    ranked = sorted(report.gates, key=lambda gate: order.index(gate.status))
    return [_gate_row(report, gate) for gate in ranked]


def warnings(report: Report) -> list[tuple[str | None, Finding]]:
    """Each warning with its check's id: the audit's own first, then those near a failed gate."""
    troubled = {gate.metric.partition(".")[0] for gate in report.gates if gate.status != "passed"}
    found: list[tuple[str | None, Finding]] = [(None, finding) for finding in report.findings]
    for check_id in sorted(report.checks, key=lambda check_id: check_id not in troubled):
        found += [(check_id, finding) for finding in report.checks[check_id].findings]
    return [(check_id, finding) for check_id, finding in found if finding.level == "warning"]


def headlines(result: Result) -> dict[str, Metric]:
    """The metrics that stand for a check. One that marks none is shown by its first."""
    marked = {name: metric for name, metric in result.metrics.items() if metric.headline}
    return marked or dict(list(result.metrics.items())[:1])


def caveat(result: Result) -> str:
    """What limits a check's numbers, for places that show them without the detail."""
    broken = sum(assumption.holds is False for assumption in result.assumptions)
    unchecked = sum(assumption.holds is None for assumption in result.assumptions)
    counts = [
        (broken, "assumption", "broken"),
        (unchecked, "assumption", "not checked"),
        (len(result.not_assessed), "item", "not assessed"),
    ]
    return "; ".join(
        f"{wording.counted(count, noun)} {state}" for count, noun, state in counts if count
    )


def _gate_row(report: Report, gate: GateResult) -> GateRow:
    try:
        metric = report.metric(gate.metric)
    except KeyError:
        metric = None
    unit, side = (metric.unit, metric.side) if metric else ("number", None)
    ends = {"at least": gate.min, "at most": gate.max}
    limits = {words: limit for words, limit in ends.items() if limit is not None}
    value, shown = numbers.against_limits(gate.value, list(limits.values()), unit, side)
    limit = " and ".join(f"{words} {text}" for words, text in zip(limits, shown, strict=True))
    return GateRow(gate, wording.GATES[gate.status], metric, value, limit)

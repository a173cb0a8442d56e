"""Apply the gates, and reach the verdict. Nothing unknown ever passes."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from auditor.report import Finding, GateResult, Result, Verdict
from auditor.spec import Gate, Spec


def apply_gates(gates: Sequence[Gate], results: Mapping[str, Result]) -> list[GateResult]:
    seen: Counter[str] = Counter()
    applied = []
    for gate in gates:
        name = gate.id or gate.metric
        seen[name] += 1
        name += f"-{seen[name]}" * (seen[name] > 1)
        applied.append(_apply(name, gate, results[gate.check_id]))
    return applied


def _apply(name: str, gate: Gate, result: Result) -> GateResult:
    metric = result.metrics.get(gate.metric.partition(".")[2])
    outcome = GateResult(
        id=name, metric=gate.metric, value=None, min=gate.min, max=gate.max, status="unavailable"
    )
    if metric is None or metric.value is None:
        reason = (metric and metric.reason) or result.reason
        return outcome.model_copy(update={"reason": reason or "This task has no such metric."})
    if metric.ungateable:
        return outcome.model_copy(update={"reason": metric.ungateable})
    too_low = gate.min is not None and metric.value < gate.min
    too_high = gate.max is not None and metric.value > gate.max
    status = "failed" if too_low or too_high else "passed"
    return outcome.model_copy(update={"value": metric.value, "status": status})


def reach_verdict(
    results: Mapping[str, Result], gates: Sequence[GateResult]
) -> tuple[Verdict, str]:
    """The verdict and its cause. An incomplete audit outranks a failed gate."""
    if broken := [name for name, result in results.items() if result.status == "error"]:
        return "incomplete", f"{_counted(broken, 'check')} ended in an error: {', '.join(broken)}."
    if unknown := [gate.id for gate in gates if gate.status == "unavailable"]:
        return "incomplete", f"{_counted(unknown, 'gate')} had no value: {', '.join(unknown)}."
    if not any(result.status == "ok" for result in results.values()):
        return "incomplete", "No check gave a result."
    if failed := [gate.id for gate in gates if gate.status == "failed"]:
        return "failed", f"{len(failed)} of {_counted(gates, 'gate')} failed: {', '.join(failed)}."
    if not gates:
        return "ungated", "The spec has no gates, so nothing was passed or failed."
    return "passed", f"{len(gates)} of {_counted(gates, 'gate')} passed."


def idle_gates(spec: Spec) -> Iterator[Finding]:
    """A percentage written for a share, as in `max: 5`, would pass every model."""
    for gate in spec.gates:
        quantity = spec.quantity(gate.metric)
        limits = [limit for limit in (gate.min, gate.max) if limit is not None]
        if quantity is not None and quantity.unit == "share" and max(limits) > 1:
            yield Finding(
                level="warning",
                message=f"The gate on {gate.metric} has the limit {max(limits):g}, but shares run "
                "from 0 to 1, so that limit decides the same for every model.",
                remedy="Write a percentage as a share: 0.85 for 85%.",
            )


def _counted(items: Sequence[object], noun: str) -> str:
    return f"{len(items)} {noun}{'s' * (len(items) != 1)}"

"""What one check, or one gate, found."""

from typing import Literal, Self

from pydantic import JsonValue, model_validator

from auditor.report.base import Record
from auditor.report.views import Unit, View

Kind = Literal["measured", "estimate", "bound", "index"]
Better = Literal["higher", "lower"] | None


class Interval(Record):
    low: float
    high: float
    level: float
    method: str


class Metric(Record):
    value: int | float | None
    kind: Kind
    """A bound holds under the listed assumptions; an index is for comparison only."""
    better: Better = None
    interval: Interval | None = None
    side: Literal["upper", "lower"] | None = None
    """Which side of the truth a bound lies on."""
    reason: str | None = None
    """Why there is no value."""
    remark: str | None = None
    """A word that must be read with the value, such as "vacuous"."""
    ungateable: str | None = None
    """Why no gate may rely on the value, although there is one."""
    title: str = ""
    meaning: str = ""
    unit: Unit = "number"
    headline: bool = False
    """Whether summaries show this metric."""

    @model_validator(mode="after")
    def _explains_a_missing_value(self) -> Self:
        if self.value is None and not self.reason:
            raise ValueError("a metric without a value needs a reason")
        return self


class Assumption(Record):
    statement: str
    holds: bool | None
    """Null when the auditor cannot tell."""
    detail: str = ""


class Finding(Record):
    level: Literal["warning", "note"]
    message: str
    remedy: str = ""


class Result(Record):
    check: str
    """The kind of check. It differs from the result's id when a check runs twice."""
    title: str = ""
    status: Literal["ok", "not_applicable", "error"]
    reason: str | None = None
    summary: str = ""
    settings: dict[str, JsonValue] = {}
    metrics: dict[str, Metric] = {}
    findings: list[Finding] = []
    assumptions: list[Assumption] = []
    not_assessed: list[str] = []
    views: list[View] = []


class GateResult(Record):
    id: str
    metric: str
    value: int | float | None
    min: float | None = None
    max: float | None = None
    status: Literal["passed", "failed", "warned", "waived", "unavailable"]
    reason: str | None = None
    """Why the gate is unavailable."""

"""How a report differs from an earlier one."""

from auditor.report.base import Record
from auditor.report.results import Better
from auditor.report.views import Table, Unit


class Change(Record):
    metric: str
    """Its address, such as `performance.accuracy`."""
    unit: Unit = "number"
    better: Better = None
    baseline: int | float | None
    value: int | float | None
    difference: int | float | None
    """The value less the baseline's. Null unless both exist."""


class Flips(Record):
    """One check's predictions, paired row by row. They describe; no gate reads them."""

    check: str
    rows: int
    flipped: int
    """Rows whose prediction changed, including from one wrong class to another."""
    gained: int
    """Wrong in the baseline and right now."""
    lost: int
    p_value: float
    """McNemar's exact two-sided test of `gained` against `lost`."""


class Comparison(Record):
    path: str
    """The baseline's file, as it was given."""
    name: str
    created: str
    model_sha256: str
    summary: str = ""
    """The flips, in a sentence or two."""
    changes: list[Change] = []
    flips: list[Flips] = []
    views: list[Table] = []
    """The same numbers, ready to show."""

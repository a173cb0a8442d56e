"""The versioned result schema."""

from auditor.report.document import (
    DataSummary,
    Execution,
    ModelSummary,
    Provenance,
    Report,
    TensorSummary,
    Verdict,
)
from auditor.report.inspection import Applicability, BlockSummary, Inspection, LayerSummary
from auditor.report.results import (
    Assumption,
    Better,
    Finding,
    GateResult,
    Interval,
    Kind,
    Metric,
    Result,
)
from auditor.report.views import Cell, Column, Heatmap, Histogram, Line, Series, Table, Unit, View

__all__ = [
    "Applicability",
    "Assumption",
    "Better",
    "BlockSummary",
    "Cell",
    "Column",
    "DataSummary",
    "Execution",
    "Finding",
    "GateResult",
    "Heatmap",
    "Histogram",
    "Inspection",
    "Interval",
    "Kind",
    "LayerSummary",
    "Line",
    "Metric",
    "ModelSummary",
    "Provenance",
    "Report",
    "Result",
    "Series",
    "Table",
    "TensorSummary",
    "Unit",
    "Verdict",
    "View",
]

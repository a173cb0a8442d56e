"""The performance of a regression."""

from typing import Any

import numpy as np

from auditor.checks.performance.quantities import QUANTITIES
from auditor.report import Histogram
from auditor.values import Array


def regression_parts(columns: dict[str, Array]) -> dict[str, Any]:
    absolute = columns["absolute"]
    counts, edges = np.histogram(absolute, bins=20, range=(0, absolute.max() or 1))
    errors = Histogram(
        title="Size of the errors",
        x_title="Mean absolute error of an input",
        edges=edges.tolist(),
        counts={"Test inputs": counts.tolist()},
    )
    return {
        "summary": f"A regression, scored on {len(absolute):,} test inputs.",
        "metrics": {
            "mse": QUANTITIES["mse"].of(columns["squared"].mean()),
            "mae": QUANTITIES["mae"].of(absolute.mean()),
        },
        "views": [errors],
    }

"""Our correlations in tables, beside those of Woo et al."""

from pathlib import Path

from studies.tables import Row, markdown, read_rows

_SHOWN = ("ksnac95", "ksnac99", "ksnac99_at_100", "snac", "nbc")
COVERAGE = [f"coverage.{name}" for name in (*_SHOWN, "kmnc", "nc", "tknc", "tknp")]
DESIGNS = {
    "paper": {
        "size": "Test size",
        "clever.l1": "CLEVER L1",
        "clever.l2": "CLEVER L2",
        "clever.linf": "CLEVER L∞",
        "lipschitz.log10_linf_upper": "Lipschitz bound",
        "sensitivity.loss_sensitivity": "Loss sensitivity",
        "nac.nac_me": "NAC-ME",
    },
    "equal": {"attack.robust_accuracy": "Robust accuracy", "performance.accuracy": "Accuracy"},
}
"""What coverage is correlated with: in the paper's design, and with equal data for every model."""

_CLEVER = ["−0.58 to −0.75"] * 3
_PUBLISHED = {
    "ksnac95": ["0.14", *_CLEVER, "0.58", "0.57", "0.78"],
    "ksnac99": ["0.20", *_CLEVER, "0.54", "0.53", "0.75"],
    "snac": ["0.97", *["near 0"] * 5, "not stated"],
}


def table(design: str, results: Path) -> str:
    """Pearson's coefficients with their intervals, and the published ones where there are any."""
    rows, against = read_rows(results / design / "correlations.csv"), DESIGNS[design]
    found, lines = {frozenset((row["x"], row["y"])): row for row in rows}, []
    for name in _SHOWN:
        own = [found[frozenset((f"coverage.{name}", other))] for other in against]
        lines.append([f"`{name}`", *map(_cell, own)])
        if design == "paper" and name in _PUBLISHED:
            lines.append(["published", *_PUBLISHED[name]])
    return markdown(["", *against.values()], lines)


def _cell(row: Row) -> str:
    if row["pearson"] is None:
        return "undefined"
    text = f"**{row['pearson']:z.2f}**"
    if row["pearson_low"] is not None:
        text += f" ({row['pearson_low']:z.2f}, {row['pearson_high']:z.2f})"
    return text.replace("-", "−")

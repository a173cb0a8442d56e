"""The manual's table of operators is the table of rules."""

from pathlib import Path

from auditor.ops import MICROSOFT, ML, RULES

PAGE = Path(__file__).parents[2] / "docs" / "gradients.md"
PREFIXES = {"": "", MICROSOFT: "ms.", ML: "ml."}


def kind_of(derivative):
    if derivative.vjp is None:
        return "Zero"
    return "Straight-through" if derivative.straight_through else "Exact"


def table():
    names = {"Exact": [], "Straight-through": [], "Zero": []}
    for (domain, name), rule in sorted(RULES.items()):
        if rule.derivative is not None:
            names[kind_of(rule.derivative)].append(PREFIXES[domain] + name)
    rows = [f"| {kind} | {', '.join(listed)} |" for kind, listed in names.items()]
    return "\n".join(["| Gradient | Operators |", "| --- | --- |", *rows])


def test_the_manual_lists_every_rule():
    after = PAGE.read_text(encoding="utf-8").partition("<!-- operators -->")[2]
    assert after.partition("<!-- /operators -->")[0].strip() == table()

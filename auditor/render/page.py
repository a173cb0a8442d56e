"""The report as one HTML file that works offline."""

import re
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from auditor.render import numbers, overview, shading, tables, wording
from auditor.render.text import plain
from auditor.report import Histogram, Report, Series

_AFTER_SEPARATOR = re.compile(r"(?<=\w[/.])(?=[^\W\d])")


def html(report: Report) -> str:
    """The page. It has no scripts and makes no requests, and equal reports give equal pages."""
    # Check ids are the user's text, so anchors go by position.
    anchors = {check_id: f"check-{at}" for at, check_id in enumerate(report.checks, 1)}
    return _environment().get_template("page.html").render(report=report, anchors=anchors)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("auditor.render"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=numbers.number, foldable=_foldable)
    environment.globals.update(
        chart=_chart, overview=overview, shading=shading, tables=tables, wording=wording
    )
    return environment


def _visible(value: object) -> object:
    return plain(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _foldable(name: str) -> Markup:
    """Lets a long name fold after its separators. It still copies as one word."""
    return Markup("<wbr>").join(map(escape, _AFTER_SEPARATOR.split(plain(name))))


def _chart(view: Series | Histogram, prefix: str) -> Markup:
    # matplotlib takes most of a second to import, and many commands draw nothing.
    from auditor.render.charts import chart

    return chart(view, prefix)

"""Every format that a report can be written in."""

from collections.abc import Callable
from dataclasses import dataclass

from auditor.render.cyclonedx import cyclonedx
from auditor.render.intoto import in_toto
from auditor.render.junit import junit
from auditor.render.markdown import OPENING, markdown
from auditor.render.page import html
from auditor.render.sarif import sarif
from auditor.report import Report


@dataclass(frozen=True)
class Format:
    file: str
    """Its name in a run's folder."""
    render: Callable[[Report], str]
    opening: str = ""
    """How the file starts, where its name alone could be that of a person's own file."""


FORMATS = {
    "html": Format("report.html", html),
    "markdown": Format("report.md", markdown, OPENING),
    "junit": Format("report.junit.xml", junit),
    "sarif": Format("report.sarif", sarif),
    "cyclonedx": Format("report.cdx.json", cyclonedx),
    "in-toto": Format("report.intoto.json", in_toto),
}

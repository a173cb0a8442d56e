"""Every format that a report can be written in."""

from collections.abc import Callable

from auditor.render.cyclonedx import cyclonedx
from auditor.render.intoto import in_toto
from auditor.render.junit import junit
from auditor.render.markdown import markdown
from auditor.render.page import html
from auditor.render.sarif import sarif
from auditor.report import Report

FORMATS: dict[str, Callable[[Report], str]] = {
    "html": html,
    "markdown": markdown,
    "junit": junit,
    "sarif": sarif,
    "cyclonedx": cyclonedx,
    "in-toto": in_toto,
}

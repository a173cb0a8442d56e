"""A report as a web page or as terminal text."""

from auditor.render.inspection import print_inspection
from auditor.render.page import html
from auditor.render.summary import print_summary
from auditor.render.text import plain

__all__ = ["html", "plain", "print_inspection", "print_summary"]

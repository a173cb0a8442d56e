"""A report as a web page, as terminal text, or in a format that other tools read."""

from auditor.render.formats import FORMATS
from auditor.render.inspection import print_inspection
from auditor.render.page import html
from auditor.render.summary import print_summary
from auditor.render.text import log_safe, plain

__all__ = ["FORMATS", "html", "log_safe", "plain", "print_inspection", "print_summary"]

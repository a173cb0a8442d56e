"""Audit many models over growing test sets, compare them, and correlate their metrics."""

from auditor.study.record import Study
from auditor.study.running import run_study
from auditor.study.summary import print_study

__all__ = ["Study", "print_study", "run_study"]

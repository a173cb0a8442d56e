"""Experiments that test the published claims with the auditor. See docs/studies.md."""

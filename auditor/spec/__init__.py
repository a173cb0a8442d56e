"""YAML to validated settings."""

from auditor.spec.gates import Gate
from auditor.spec.loading import SpecLike, load_spec, spec_schema
from auditor.spec.settings import Spec

__all__ = ["Gate", "Spec", "SpecLike", "load_spec", "spec_schema"]

"""How far the logits can move when the input does."""

from auditor.checks.lipschitz.upper import upper_bounds

__all__ = ["upper_bounds"]

"""A gate: a limit on one metric."""

from typing import Annotated, Self

from pydantic import AfterValidator, model_validator

from auditor.values import Name, Number, Settings


def _without_dots(name: str) -> str:
    if not name.strip() or "." in name:
        raise ValueError(f"'{name}' cannot be an id: an id is not empty and contains no dots")
    return name


Id = Annotated[Name, AfterValidator(_without_dots)]


class Gate(Settings):
    """Passes when the metric has a value within the limits. A value on a limit passes."""

    id: Id | None = None
    """By default, the metric's address."""
    metric: str
    """`check_id.metric`, such as `performance.accuracy`."""
    min: Number | None = None
    max: Number | None = None

    @model_validator(mode="after")
    def _can_pass_and_fail(self) -> Self:
        for limit in sorted({"min", "max"} & self.model_fields_set):
            if getattr(self, limit) is None:  # Perhaps a template's variable that was not set.
                raise ValueError(f"`{limit}` is empty: give a number, or remove the key")
        if self.min is None and self.max is None:
            raise ValueError(f"the gate on {self.metric} has no limit: give `min` or `max`")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"`min` ({self.min:g}) is above `max` ({self.max:g})")
        return self

    @property
    def check_id(self) -> str:
        return self.metric.partition(".")[0]

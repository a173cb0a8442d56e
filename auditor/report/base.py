"""The base of every part of a report."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """Frozen, and strict JSON: NaN and infinity are refused, since they would be saved as null."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

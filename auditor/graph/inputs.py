"""What a model declares about its inputs."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Input:
    """One tensor that the model must be fed.

    `shape` is as declared: a size, or for a dynamic axis its name ("" if it has none). It is None
    when even the rank is unknown. Nothing in ONNX says which axis, if any, is the batch.
    """

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...] | None

    def __str__(self) -> str:
        axes = "?" if self.shape is None else ", ".join(str(size or "?") for size in self.shape)
        return f"{self.name}: {self.dtype.name}[{axes}]"


@dataclass(frozen=True)
class Slot:
    """How rows of data fill one input."""

    input: Input
    row_shape: tuple[int, ...]
    """The shape of one row: the input's shape without its batch axis."""
    batch_axis: int | None
    """Where the model expects rows to be stacked; None if it takes one row with no such axis."""

    @property
    def fixed_batch(self) -> int | None:
        """The number of rows that every call must have, or None if it is free."""
        if self.batch_axis is None:
            return 1
        size = None if self.input.shape is None else self.input.shape[self.batch_axis]
        return size if isinstance(size, int) else None

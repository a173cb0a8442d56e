"""Call a model on as many rows at once as the device's memory has been found to hold."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from auditor.errors import OutOfMemoryError

Part = TypeVar("Part")

_FEWEST = 2
"""A lone row is run twice over anyway, since it would lose its axis in a bare Squeeze."""


@dataclass(eq=False)
class Shrinking:
    limit: int | None = None
    """None until a call has run out of memory."""

    def parts(self, rows: int, call: Callable[[slice], Part]) -> list[Part]:
        """The results of `call` on consecutive slices of the rows."""
        results, start = [], 0
        while start < rows:
            size = min(self.limit or rows, rows - start)
            try:
                results.append(call(slice(start, start + size)))
                start += size
            except OutOfMemoryError:
                if size <= _FEWEST:
                    raise
                self.limit = max(_FEWEST, size // 2)
        return results

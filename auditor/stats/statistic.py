"""The contract between checks, which request statistics, and the engine, which computes them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from auditor.data import Batch
from auditor.errors import AuditorError
from auditor.graph.network import Network
from auditor.runtime.probe import Signal
from auditor.values import Array

State = TypeVar("State")


@dataclass(frozen=True)
class Selection:
    """A split, or a seeded sample of it."""

    split: str
    samples: int | None = None

    def __str__(self) -> str:
        return self.split if self.samples is None else f"{self.split} ({self.samples} rows)"


REFERENCE = Selection("reference")


@dataclass(frozen=True, eq=False)
class Observation:
    """One batch, and what the model made of it. Every array has the rows on axis 0."""

    batch: Batch
    signals: Mapping[Signal, Array]
    network: Network

    @cached_property
    def neurons(self) -> Array:
        return self.signals["neurons"].astype(np.float64)


@dataclass(frozen=True)
class Statistic(ABC, Generic[State]):
    """A request. Equal requests are computed once, whichever checks make them.

    A state is plain arrays. Merging the states of consecutive shards must give what one walk
    over all their rows would, up to rounding.
    """

    rows: Selection

    signals: ClassVar[frozenset[Signal]] = frozenset({"neurons"})

    @property
    def needs(self) -> tuple["Statistic[Any]", ...]:
        """Statistics that must be complete first, on this split or an earlier one."""
        return ()

    @abstractmethod
    def observe(self, state: State | None, seen: Observation, given: "States") -> State:
        """Add a batch. `state` is None at the start of a shard, and may be changed in place."""

    @abstractmethod
    def merge(self, earlier: State, later: State) -> State: ...


@dataclass(frozen=True)
class Summary(Statistic[State]):
    """A statistic whose state is small enough to build afresh for each batch."""

    @abstractmethod
    def summarise(self, seen: Observation, given: "States") -> State: ...

    def observe(self, state: State | None, seen: Observation, given: "States") -> State:
        summary = self.summarise(seen, given)
        return summary if state is None else self.merge(state, summary)


class States:
    """Finished statistics. Asking for one that failed raises its error."""

    def __init__(self) -> None:
        self._states: dict[Statistic[Any], Any] = {}

    def __getitem__(self, statistic: Statistic[State]) -> State:
        state: State = self._states[statistic]
        if isinstance(state, AuditorError):
            raise state
        return state

    def __setitem__(self, statistic: Statistic[State], state: State | AuditorError) -> None:
        self._states[statistic] = state

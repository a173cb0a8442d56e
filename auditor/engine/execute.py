"""Walk the data. Shards have fixed boundaries and merge in order, so results are repeatable."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from auditor.data import Batch, Split
from auditor.engine.plan import Pass
from auditor.errors import AuditorError, DataError, ModelError
from auditor.runtime.probe import Probe, Signal
from auditor.stats.space import Space
from auditor.stats.statistic import Observation, States, Statistic

SHARD_ROWS = 4096

Progress = Callable[[str, int, int], None]
"""Told the name of a pass, the rows done and the rows in all."""

_Partial = dict[Statistic[Any], Any]


@dataclass(frozen=True, eq=False)
class Engine:
    probe: Probe
    splits: Mapping[str, Split]
    batch_size: int
    progress: Progress | None = None
    shard_rows: int = SHARD_ROWS

    def run(self, passes: Iterable[Pass], given: States | None = None) -> States:
        """Unreadable data ends the run. Any other failure is kept as its statistic's state."""
        states = States() if given is None else given
        spaces = {name: Space(self.probe, s, self.batch_size) for name, s in self.splits.items()}
        for one in passes:
            split = self.splits[one.rows.split]
            split = split if one.rows.samples is None else split.sample(one.rows.samples)
            if self.progress is not None and one.slow:
                self.progress(one.name, 0, len(split))
            merged: _Partial = {}
            for start in range(0, len(split), self.shard_rows):
                shard = self._shard(one, split, spaces[one.rows.split], start, states)
                merged = {s: _merge(s, merged.get(s), state) for s, state in shard.items()}
            for statistic, state in merged.items():
                states[statistic] = state
        return states

    def _shard(self, one: Pass, split: Split, space: Space, start: int, given: States) -> _Partial:
        partial: _Partial = dict.fromkeys(one.statistics)
        stop = min(start + self.shard_rows, len(split))
        size = min(s.batch_rows or self.batch_size for s in one.statistics)
        derivation = one.rows.derivation
        for batch in split.batches(min(size, self.batch_size), start, stop):
            if all(isinstance(state, AuditorError) for state in partial.values()):
                break
            try:
                batches = list(derivation.derive(batch, space, given)) if derivation else [batch]
            except DataError:
                raise
            except AuditorError as error:
                return dict.fromkeys(partial, error)
            for derived in batches:
                self._add(partial, space, derived, given)
            if self.progress is not None:
                self.progress(one.name, batch.start + len(batch), len(split))
        return partial

    def _add(self, partial: _Partial, space: Space, batch: Batch, given: States) -> None:
        live = [s for s, state in partial.items() if not isinstance(state, AuditorError)]
        signals = {signal for statistic in live for signal in statistic.signals}
        seen = self._observe(space, batch, signals)
        faults = {signal: self._fault(space.split, seen, signal) for signal in seen.signals}
        for statistic in live:
            fault = next(filter(None, map(faults.get, statistic.signals)), None)
            partial[statistic] = fault or _observed(statistic, partial[statistic], seen, given)

    def _observe(self, space: Space, batch: Batch, signals: set[Signal]) -> Observation:
        split = space.split
        rows = split.normalise(batch.inputs)
        try:
            return Observation(batch, self.probe.forward(rows, signals), self.probe.network, space)
        except ModelError as error:
            first = split.row_name(int(batch.rows[0]))
            raise DataError(f"In the {split.name} data, at or after {first}: {error}") from error

    def _fault(self, split: Split, seen: Observation, signal: Signal) -> ModelError | None:
        """NaN compares as false with everything, so it would pass for an uncovered neuron."""
        values, network = seen.signals[signal], self.probe.network
        if values.dtype.kind != "f" or np.isfinite(values).all():
            return None
        bad = ~np.isfinite(values)
        if signal == "outputs" and network.head.form == "log_softmax":
            bad &= ~np.isneginf(values)  # The logarithm of a probability that rounds to zero.
        if not bad.any():
            return None
        row, column = np.argwhere(bad.reshape(len(bad), -1))[0]
        place = f"its {signal}"
        if signal == "neurons":
            layers = zip(network.layers.tapped, network.layers.columns(), strict=True)
            place = next(f"the layer '{layer.name}'" for layer, at in layers if column < at.stop)
        return ModelError(
            f"The model gives NaN or infinity in {place} for "
            f"{split.row_name(int(seen.batch.rows[row]))} of the {split.name} data. Look for "
            "non-finite weights, and check the preprocessing."
        )


def _observed(statistic: Statistic[Any], state: Any, seen: Observation, given: States) -> Any:
    try:
        return statistic.observe(state, seen, given)
    except DataError:
        raise
    except AuditorError as error:
        return error


def _merge(statistic: Statistic[Any], earlier: Any, later: Any) -> Any:
    if isinstance(earlier, AuditorError):
        return earlier
    if earlier is None or isinstance(later, AuditorError):
        return later
    return statistic.merge(earlier, later)

"""Read one shard, batch by batch. The same loop runs in this process and on a cluster."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from auditor.data import Batch, Split
from auditor.errors import AuditorError, DataError, ModelError
from auditor.runtime.probe import Probe, Signal
from auditor.stats.space import Space
from auditor.stats.statistic import Observation, Selection, States, Statistic

Partial = dict[Statistic[Any], Any]
"""Each statistic's state, or the error that ended it."""

Tell = Callable[[int], None]
"""Told the position of the row after the last one done."""


@dataclass(frozen=True)
class Shard:
    rows: Selection
    statistics: tuple[Statistic[Any], ...]
    start: int
    stop: int
    batch_rows: int


@dataclass(eq=False)
class _Tally:
    """Not an entry in a mapping, which would hash the statistic's settings for every batch."""

    statistic: Statistic[Any]
    state: Any = None


class Reader:
    """It keeps the sessions that its statistics open."""

    def __init__(self, probe: Probe, splits: Mapping[str, Split], batch_size: int) -> None:
        self.probe = probe
        self._spaces = {name: Space(probe, split, batch_size) for name, split in splits.items()}
        self._samples: dict[Selection, Split] = {}

    def selected(self, rows: Selection) -> Split:
        if rows not in self._samples:
            split = self._spaces[rows.split].split
            self._samples[rows] = split if rows.samples is None else split.sample(rows.samples)
        return self._samples[rows]

    def read(self, shard: Shard, needs: Partial, tell: Tell | None = None) -> Partial:
        """Statistics see only the `needs` that they declare, wherever they run."""
        given = States(needs.get)
        space, derivation = self._spaces[shard.rows.split], shard.rows.derivation
        tallies = [_Tally(statistic) for statistic in shard.statistics]
        live, signals = tallies, _signals(tallies)
        for batch in self.selected(shard.rows).batches(shard.batch_rows, shard.start, shard.stop):
            try:
                batches = list(derivation.derive(batch, space, given)) if derivation else [batch]
            except DataError:
                raise
            except AuditorError as error:
                for tally in live:
                    tally.state = error
                break
            for derived in batches:
                if not self._add(live, self._observe(space, derived, signals), given):
                    live = [tally for tally in live if not isinstance(tally.state, AuditorError)]
                    signals = _signals(live)
            if tell is not None:
                tell(batch.start + len(batch))
            if not live:
                break
        return {tally.statistic: tally.state for tally in tallies}

    def _add(self, live: list[_Tally], seen: Observation, given: States) -> bool:
        """Whether all of them can go on."""
        split, sound = seen.space.split, True
        faults = {s: fault for s in seen.signals if (fault := self._fault(split, seen, s))}
        for tally in live:
            try:
                if faults and (own := tally.statistic.signals & faults.keys()):
                    raise faults[min(own)]
                tally.state = tally.statistic.observe(tally.state, seen, given)
            except DataError:
                raise
            except AuditorError as error:
                tally.state, sound = error, False
        return sound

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


def _signals(tallies: list[_Tally]) -> set[Signal]:
    return {signal for tally in tallies for signal in tally.statistic.signals}

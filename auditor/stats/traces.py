"""What inputs look like deep in the network: row by row, or as means and covariances."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from auditor.errors import NotApplicableError
from auditor.methods.novelty import gaussian
from auditor.methods.novelty.gaussian import Scatter
from auditor.runtime.probe import Signal
from auditor.stats.predictions import Records
from auditor.stats.profile import Extrema, Moments
from auditor.stats.statistic import REFERENCE, Observation, States, Statistic, Summary
from auditor.values import Array

Columns = tuple[int, int, int] | None
"""The start, stop and step of some neurons, or None for the penultimate features."""

_DEVIATIONS = 2.326
_FOLD_ROWS = 256


def class_labels(seen: Observation) -> Array:
    """One whole number for each row."""
    labels, about = seen.batch.labels, seen.space.split.labels
    if labels is None or about is None or not about.integral or (about.shape and not about.one_hot):
        raise NotApplicableError(
            f"The labels of the {seen.space.split.name} data do not name one class for each row."
        )
    return labels.argmax(axis=1) if about.shape else labels


def chosen_classes(logits: Array) -> Array:
    """A lone logit chooses between two classes."""
    return np.asarray(logits[:, 0] > 0 if logits.shape[1] == 1 else logits.argmax(axis=1), np.intp)


def _signal(columns: Columns) -> Signal:
    return "features" if columns is None else "neurons"


def _values(seen: Observation, columns: Columns) -> Array:
    values = seen.signals[_signal(columns)]
    return values if columns is None else values[:, slice(*columns)].copy()


@dataclass(frozen=True)
class RowWise(Summary[Records]):
    def merge(self, earlier: Records, later: Records) -> Records:
        for name, pieces in earlier.items():
            pieces += later[name]
        return earlier


@dataclass(frozen=True)
class RowNumbers(RowWise):
    """`row`: each row's number in its source. It does not run the model."""

    signals = frozenset()

    def summarise(self, seen: Observation, given: States) -> Records:
        return {"row": [seen.batch.rows]}


@dataclass(frozen=True)
class Activations(RowWise):
    """`values`: [rows, features]."""

    columns: Columns = None

    per_input = True

    @property
    def signals(self) -> frozenset[Signal]:  # type: ignore[override]
        return frozenset({_signal(self.columns)})

    def summarise(self, seen: Observation, given: States) -> Records:
        return {"values": [_values(seen, self.columns)]}


@dataclass(frozen=True)
class Choices(RowWise):
    """Each row's predicted `class`, and its `msp` and `energy` scores."""

    signals = frozenset({"logits"})
    per_input = True

    def summarise(self, seen: Observation, given: States) -> Records:
        logits = seen.signals["logits"].astype(np.float64)
        if logits.shape[1] == 1:
            logits = np.hstack([np.zeros_like(logits), logits])
        total = logsumexp(logits, axis=1)
        msp = -np.exp(logits.max(axis=1) - total)
        return {"class": [chosen_classes(logits)], "msp": [msp], "energy": [-total]}


@dataclass(frozen=True)
class Outliers(RowWise):
    """`ksigma`: how many of a row's neurons lie outside the reference's μ ± 2.326σ."""

    @property
    def needs(self) -> tuple[Statistic[Any], ...]:
        return Moments(REFERENCE), Extrema(REFERENCE)

    def summarise(self, seen: Observation, given: States) -> Records:
        moments, (low, high) = given[Moments(REFERENCE)], given[Extrema(REFERENCE)]
        # Exactly, or rounding in the mean would put a constant neuron outside.
        mean = np.where(low == high, low, moments.mean)
        reach = np.where(low == high, 0, _DEVIATIONS * moments.deviation)
        return {"ksigma": [(np.abs(seen.neurons - mean) > reach).sum(axis=1)]}


@dataclass(frozen=True)
class ClassScatter(Statistic[Scatter]):
    """Grouped by true label."""

    columns: Columns
    most_classes: int

    @property
    def signals(self) -> frozenset[Signal]:  # type: ignore[override]
        return frozenset({_signal(self.columns)})

    def observe(self, state: Scatter | None, seen: Observation, given: States) -> Scatter:
        values = _values(seen, self.columns).astype(np.float64)
        return self._checked(gaussian.add_rows(state, values, class_labels(seen)))

    def merge(self, earlier: Scatter, later: Scatter) -> Scatter:
        return gaussian.merge(earlier, later)

    def _checked(self, state: Scatter) -> Scatter:
        if len(state.labels) > self.most_classes:
            raise NotApplicableError(
                f"The reference labels name more than the model's {self.most_classes:,} classes. "
                "Check `data.reference.labels`."
            )
        return state


class LayerScatters(NamedTuple):
    layers: list[Scatter | None]
    waiting: list[Array]
    """Rows not yet added. A large model's batches are too small to be worth an update each."""


@dataclass(frozen=True)
class Covariances(Statistic[LayerScatters]):
    """Between the neurons of each layer."""

    widths: tuple[int, ...]

    per_input = True

    def observe(
        self, state: LayerScatters | None, seen: Observation, given: States
    ) -> LayerScatters:
        state = state or LayerScatters([None] * len(self.widths), [])
        state.waiting.append(seen.signals["neurons"])
        if sum(map(len, state.waiting)) >= _FOLD_ROWS:
            self.finished(state)
        return state

    def merge(self, earlier: LayerScatters, later: LayerScatters) -> LayerScatters:
        for place, pair in enumerate(zip(*map(self.finished, (earlier, later)), strict=True)):
            earlier.layers[place] = gaussian.merge(*pair)
        return earlier

    def finished(self, state: LayerScatters) -> Sequence[Scatter]:
        if state.waiting:
            rows = np.concatenate(state.waiting, dtype=np.float64)
            state.waiting.clear()
            for place, values in enumerate(np.split(rows, np.cumsum(self.widths)[:-1], axis=1)):
                labels = np.zeros(len(rows), np.intp)
                state.layers[place] = gaussian.add_rows(state.layers[place], values, labels)
        return [layer for layer in state.layers if layer is not None]

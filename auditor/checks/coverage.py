"""How much of the network the test set exercises, relative to the reference set."""

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import model_validator

from auditor.checks.check import Check, Quantity, Subject
from auditor.checks.derived import Damage, Inputs, Perturbation, account
from auditor.errors import NotApplicableError
from auditor.graph.layers import Layers
from auditor.graph.network import Network
from auditor.report import Cell, Column, Finding, Line, Metric, Result, Series, Table
from auditor.stats.coverage import Activated, Sections, TopK
from auditor.stats.profile import Extrema, Fired, Moments
from auditor.stats.statistic import REFERENCE, Selection, States, Statistic
from auditor.values import Array, Count, NonNegative, Number, Share

K95, K99 = 1.645, 2.326
MOST_SECTIONS = 2**28
"""Over all neurons. Each takes a byte, and merging holds three copies."""

_TAIL = "Share of neurons that some test input drives above the reference mean plus {} deviations."
_PER_LAYER = ("ksnac", "snac", "nbc", "kmnc", "nc", "tknc")


class Coverage(Check):
    """K-SNAC, SNAC, NBC, KMNC, NC, TKNC and TKNP, overall and for each layer."""

    check: Literal["coverage"] = "coverage"
    k: Number = K99
    """For `ksnac`: how many standard deviations above the mean a neuron must go."""
    sections: Count = 1000
    """For KMNC: how many equal parts each neuron's reference range is cut into."""
    top_k: Count = 2
    """For TKNC and TKNP: how many of each layer's largest neurons an input marks."""
    threshold: Share = 0.75
    """For NC: the level that a neuron must exceed, with its layer scaled to [0, 1]."""
    margin: NonNegative = 0
    """For NBC: how many standard deviations widen the reference range on each side."""
    samples: Count | None = None
    """Use only this many test rows."""
    inputs: Inputs = "clean"
    """The test rows as they are, attacked, both of those (`mixed`), or corrupted."""
    attack: Perturbation | None = None
    """For adversarial and mixed inputs."""
    corruption: Damage | None = None
    """For corrupted inputs."""

    title: ClassVar[str] = "Coverage"
    splits: ClassVar[tuple[str, ...]] = ("reference", "test")
    labels_optional: ClassVar[bool] = True
    quantities: ClassVar[Mapping[str, Quantity]] = {
        "ksnac99": Quantity("K-SNAC 99", _TAIL.format(K99), headline=True),
        "ksnac95": Quantity("K-SNAC 95", _TAIL.format(K95)),
        "ksnac": Quantity("K-SNAC", _TAIL.format("k")),
        "snac": Quantity("SNAC", "Share of neurons driven above their reference maximum."),
        "nbc": Quantity("NBC", "Share of reference maxima and minima that test inputs go beyond."),
        "kmnc": Quantity(
            "KMNC", "Share of the sections of each neuron's range that are hit.", headline=True
        ),
        "nc": Quantity("NC", "Share of neurons that come near the top of their layer's range."),
        "tknc": Quantity("TKNC", "Share of neurons that are ever among their layer's largest."),
        "tknp": Quantity("TKNP", "Distinct patterns of each layer's largest neurons.", "count"),
        "neurons": Quantity("Neurons", "How many neurons were measured.", "count", headline=True),
        "dead_neurons": Quantity(
            "Dead neurons",
            "ReLU neurons that never fired, at any position, on the reference set.",
            "count",
            "lower",
        ),
        "constant_neurons": Quantity(
            "Constant neurons",
            "Neurons with one value on the whole reference set. They stay in every denominator.",
            "count",
            "lower",
        ),
    }

    @property
    def labelled(self) -> bool:  # type: ignore[override]
        """Only an attack uses the labels."""
        return self.inputs in ("adversarial", "mixed")

    @model_validator(mode="after")
    def _nothing_is_ignored(self) -> Self:
        if self.attack is not None and not self.labelled:
            raise ValueError("`attack` needs `inputs: adversarial` or `inputs: mixed`")
        if self.corruption is not None and self.inputs != "corrupted":
            raise ValueError("`corruption` needs `inputs: corrupted`")
        return self

    def require_model(self, network: Network) -> None:
        if network.layers.tapped:
            return
        if hidden := " ".join(network.layers.not_assessed):
            raise NotApplicableError(
                f"No layer can be tapped. Not assessed: {hidden} Coverage needs a neural network "
                "whose layers are nodes of the main graph: if this is one, export it that way."
            )
        raise NotApplicableError(
            network.probe_failure or "The graph has no activation and no weighted layer to tap."
        )

    def needs(self, subject: Subject) -> Iterable[Statistic[Any]]:
        layers, test = subject.network.layers, self._tested(subject)
        yield from (Moments(REFERENCE), Extrema(REFERENCE), Extrema(test))
        yield from (Activated(test, self.threshold), TopK(test, self.top_k))
        if any(layer.rectified for layer in layers.tapped):
            yield Fired(REFERENCE)
        if self._sections_fit(layers):
            yield Sections(test, self.sections)

    def evaluate(self, subject: Subject, states: States) -> Result:
        layers, test = subject.network.layers, self._tested(subject)
        scores = self._per_neuron(layers, test, states)
        tested, findings = account(subject, test, states)
        return self.result(
            summary=(
                f"{layers.neurons:,} neurons in {len(layers.tapped)} layers, on {tested} "
                f"against {subject.size(REFERENCE):,} reference inputs. Coverage describes the "
                "test set and grows with its size. A higher score does not mean a more robust "
                "model."
            ),
            metrics=self._metrics(layers, scores, len(states[TopK(test, self.top_k)].patterns)),
            findings=[Finding(level="note", message=note) for note in layers.notes] + findings,
            not_assessed=list(layers.not_assessed),
            views=[self._chart(layers, scores), self._table(layers, scores)],
        )

    def _tested(self, subject: Subject) -> Selection:
        rows = subject.unseen(self.samples)
        if self.inputs == "clean":
            return rows
        if self.inputs == "corrupted":
            return (self.corruption or Damage()).rows(subject, rows)
        return (self.attack or Perturbation()).rows(
            subject, rows, with_clean=self.inputs == "mixed"
        )

    def _sections_fit(self, layers: Layers) -> bool:
        return layers.neurons * self.sections <= MOST_SECTIONS

    def _per_neuron(self, layers: Layers, test: Selection, states: States) -> dict[str, Array]:
        """Each criterion as a number for each neuron, whose mean is the score."""
        low, high = states[Extrema(REFERENCE)]
        moments, tested = states[Moments(REFERENCE)], states[Extrema(test)]
        constant = low == high
        # Exactly, or rounding in the mean would decide whether a constant neuron is covered.
        mean = np.where(constant, low, moments.mean)
        deviation = np.where(constant, 0, moments.deviation)
        slack = self.margin * deviation
        scores = {
            "ksnac99": tested.high > mean + K99 * deviation,
            "ksnac95": tested.high > mean + K95 * deviation,
            "ksnac": tested.high > mean + self.k * deviation,
            "snac": tested.high > high,
            "nbc": np.mean([tested.high > high + slack, tested.low < low - slack], axis=0),
            "nc": states[Activated(test, self.threshold)],
            "tknc": states[TopK(test, self.top_k)].marked,
            "constant_neurons": constant,
        }
        if self._sections_fit(layers):
            scores["kmnc"] = states[Sections(test, self.sections)].sum(axis=1) / self.sections
        rectified = np.repeat(
            [layer.rectified for layer in layers.tapped], [layer.width for layer in layers.tapped]
        )
        if rectified.any():
            scores["dead_neurons"] = np.zeros(layers.neurons, bool)
            scores["dead_neurons"][rectified] = ~states[Fired(REFERENCE)]
        return scores

    def _metrics(
        self, layers: Layers, scores: dict[str, Array], patterns: int
    ) -> dict[str, Metric]:
        values = {name: self._pooled(name, score) for name, score in scores.items()}
        values |= {"tknp": patterns, "neurons": layers.neurons}
        reasons = {
            "dead_neurons": "No tapped layer feeds a ReLU-like activation.",
            "kmnc": f"{layers.neurons:,} neurons with {self.sections:,} sections each exceed the "
            f"limit of {MOST_SECTIONS:,}. Lower `sections`, or choose fewer `neurons.layers`.",
        }
        return {
            name: quantity.of(values[name]) if name in values else quantity.missing(reasons[name])
            for name, quantity in self.quantities.items()
        }

    def _pooled(self, name: str, score: Array) -> float:
        return int(score.sum()) if self.quantities[name].unit == "count" else float(score.mean())

    def _table(self, layers: Layers, scores: dict[str, Array]) -> Table:
        names = (*_PER_LAYER, "dead_neurons", "constant_neurons")
        rows: list[list[Cell]] = []
        for layer, at in zip(layers.tapped, layers.columns(), strict=True):
            known = set(scores) - (set() if layer.rectified else {"dead_neurons"})
            cells = [self._pooled(n, scores[n][at]) if n in known else None for n in names]
            rows.append([layer.name, layer.kind, layer.width, *cells])
        columns = [
            Column(title="Layer"),
            Column(title="Kind"),
            Column(title="Neurons", unit="count"),
        ]
        columns += [
            Column(title=quantity.title.removesuffix(" neurons"), unit=quantity.unit)
            for quantity in map(self.quantities.__getitem__, names)
        ]
        caption = (
            f"K-SNAC is at k = {self.k:g}. Only layers that feed a ReLU can have dead neurons."
        )
        return Table(title="Coverage of each layer", caption=caption, columns=columns, rows=rows)

    def _chart(self, layers: Layers, scores: dict[str, Array]) -> Series:
        return Series(
            title="Coverage from the first layer to the last",
            x_title="Layer",
            y_title="Covered",
            y_unit="share",
            x=[layer.name for layer in layers.tapped],
            lines=[
                Line(
                    name=self.quantities[name].title,
                    y=[self._pooled(name, scores[name][at]) for at in layers.columns()],
                )
                for name in ("ksnac", "kmnc", "snac")
                if name in scores
            ],
        )

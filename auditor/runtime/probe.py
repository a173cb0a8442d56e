"""The sessions that turn rows into outputs and neuron values."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

import numpy as np
import onnx_ir as ir

from auditor.graph.network import Network
from auditor.graph.taps import Tapped
from auditor.runtime.feeds import Feeder, Rows, as_rows, count, groups
from auditor.runtime.padding import token_weights
from auditor.runtime.session import Session
from auditor.values import Array

Signal = Literal["outputs", "predictions", "neurons", "peaks"]
"""`outputs` and `predictions` are the model's scores and labels; `Tapped` explains the others."""


@dataclass(frozen=True, eq=False)
class Probe:
    network: Network
    graph: ir.Model
    """What the network was measured on: the normalised graph, perhaps with a freed batch axis."""
    provider: str
    feeder: Feeder
    group: int | None
    """The number of rows in every call, or None if it is free."""
    deployed: Session | None
    """Gives the outputs, unless the tapped graph has been shown to give the same."""
    tapped: tuple[Session, Tapped] | None
    mask: str | None = None
    notes: tuple[str, ...] = ()

    def forward(self, rows: Rows, signals: Collection[Signal]) -> dict[Signal, Array]:
        """Each signal that this model has, as [rows, ...]."""
        parts: list[dict[Signal, Array]] = []
        for group, real in groups(rows, self.group):
            results = self._run(group, signals)
            parts.append({signal: array[:real] for signal, array in results.items()})
        if len(parts) == 1:
            return parts[0]
        return {signal: np.concatenate([part[signal] for part in parts]) for signal in parts[0]}

    def _run(self, rows: Rows, signals: Collection[Signal]) -> dict[Signal, Array]:
        head, feed = self.network.head, self.feeder.feed(rows)
        own = _wanted({"outputs": head.output, "predictions": head.label}, signals)
        results: dict[str, Array] = {}
        if own and self.deployed is not None:
            results = self.deployed.run(list(set(own.values())), feed)
        added: dict[Signal, str] = {}
        if self.tapped is not None:
            session, names = self.tapped
            added = _wanted({"neurons": names.neurons, "peaks": names.peaks}, signals)
            if missing := {*own.values(), *added.values()} - set(results):
                results |= session.run(list(missing), feed | self._tap_inputs(names, rows))
        found = {signal: results[name] for signal, name in added.items()}
        for signal, name in own.items():
            tensor = self.network.tensors.get(name)
            found[signal] = as_rows(results[name], tensor.batch_axis if tensor else 0, count(rows))
        return found

    def _tap_inputs(self, names: Tapped, rows: Rows) -> dict[str, Array]:
        feed = {names.rows: np.array([count(rows)], np.int64)}
        if names.weights is not None and self.mask is not None:
            feed[names.weights] = token_weights(self.mask, rows[self.mask], names.dtype)
        return feed


def _wanted(names: dict[Signal, str | None], signals: Collection[Signal]) -> dict[Signal, str]:
    return {signal: name for signal, name in names.items() if name and signal in signals}

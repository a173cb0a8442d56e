"""What the model said about each row, beside the row's label."""

from dataclasses import dataclass

import numpy as np

from auditor.errors import DataError
from auditor.methods.task import Task
from auditor.stats.statistic import Observation, States, Summary
from auditor.values import Array

Records = dict[str, list[Array]]
"""Named columns in pieces, in row order. Joining them only once keeps merging cheap."""


def joined(records: Records) -> dict[str, Array]:
    return {name: np.concatenate(pieces) for name, pieces in records.items()}


@dataclass(frozen=True)
class Predictions(Summary[Records]):
    """A few numbers for each row.

    Classifiers give `truth` and `predicted`; with scores, `rank` (of the true class, from 0),
    `confidence` (in the prediction) and, if kept, `scores`. Regressions give each row's mean
    `squared` and `absolute` error.
    """

    task: Task
    threshold: float | None = None
    keep_scores: bool = False

    signals = frozenset({"outputs", "predictions"})
    per_input = True

    def summarise(self, seen: Observation, given: States) -> Records:
        outputs, labels = seen.signals["outputs"], seen.batch.labels
        if labels is None:
            raise DataError(f"The {self.rows.split} data has no labels.")
        if self.task.name == "regression":
            columns = _errors(outputs, labels)
        elif self.task.name == "multilabel":
            columns = self._flags(outputs, labels)
        else:
            columns = self._choices(outputs, seen.signals.get("predictions"), labels)
        if not self.keep_scores:
            columns.pop("scores", None)
        return {name: [column] for name, column in columns.items()}

    def merge(self, earlier: Records, later: Records) -> Records:
        return {name: pieces + later[name] for name, pieces in earlier.items()}

    def _choices(self, outputs: Array, answers: Array | None, labels: Array) -> dict[str, Array]:
        task, rows = self.task, np.arange(len(labels))
        truth, predicted = task.truth(labels), task.decide(outputs, answers, self.threshold)
        columns = {"truth": truth, "predicted": predicted}
        if task.scores == "none":
            return columns
        probabilities = task.probabilities(outputs)
        columns["confidence"] = probabilities[rows, predicted]
        if task.name == "binary":
            return columns | {"scores": task.margins(outputs)}
        scores = outputs.reshape(len(rows), -1)
        own = scores[rows, truth, None]
        ahead = (scores > own) | ((scores == own) & (np.arange(scores.shape[1]) < truth[:, None]))
        return columns | {"rank": ahead.sum(axis=1), "scores": probabilities}

    def _flags(self, outputs: Array, labels: Array) -> dict[str, Array]:
        predicted = self.task.positive(outputs, 0.5 if self.threshold is None else self.threshold)
        probabilities = self.task.probabilities(outputs)
        return {
            "truth": labels.reshape(len(labels), -1) == 1,
            "predicted": predicted,
            "confidence": np.where(predicted, probabilities, 1 - probabilities),
            "scores": self.task.margins(outputs),
        }


def _errors(outputs: Array, targets: Array) -> dict[str, Array]:
    rows = len(targets)
    error = outputs.reshape(rows, -1).astype(np.float64) - targets.reshape(rows, -1)
    return {"squared": (error**2).mean(axis=1), "absolute": np.abs(error).mean(axis=1)}

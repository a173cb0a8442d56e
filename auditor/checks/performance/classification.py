"""The performance of a binary, multiclass or multi-label classifier."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from auditor.checks.performance.quantities import QUANTITIES
from auditor.checks.performance.views import class_table, confusions, reliability_chart
from auditor.methods.classification import Reliability, auroc, clopper_pearson, reliability, tally
from auditor.methods.task import Task
from auditor.report import Finding, Interval, Metric, View
from auditor.values import Array

MOST_SCORES = 2**24
"""AUROC ranks all rows for each class, so it needs every score in memory."""

_NO_SCORES = "The model gives a label, but no score for each class that agrees with it."
_TASKS = {"multiclass": "multiclass", "binary": "binary", "multilabel": "multi-label"}


class Classification:
    def __init__(self, task: Task, columns: dict[str, Array], level: float) -> None:
        self._task, self._columns, self._level = task, columns, level
        self._truth, self._predicted = columns["truth"], columns["predicted"]
        self._agree = self._truth == self._predicted
        self._tally = tally(self._truth, self._predicted, len(task.classes))
        self._occurring = np.flatnonzero(self._tally.actual)

    def parts(self) -> dict[str, Any]:
        task = self._task
        summary = f"A {_TASKS[task.name]} classifier, scored on {len(self._truth):,} test inputs."
        if task.name == "binary":
            summary += f" The positive class is '{task.classes[1]}'."
        return {
            "summary": summary,
            "metrics": dict(self._metrics()),
            "findings": list(self._findings()),
            "views": list(self._views()),
        }

    def _metrics(self) -> Iterator[tuple[str, Metric]]:
        rows = len(self._truth)
        yield self._share("accuracy", self._agree.reshape(rows, -1).all(axis=1))
        if self._task.name == "multilabel":
            yield "label_accuracy", QUANTITIES["label_accuracy"].of(self._agree.mean())
        if self._task.name == "multiclass":
            yield self._top5()
        yield "worst_class_accuracy", self._worst_class()
        for name in ("precision", "recall", "f1"):
            yield name, self._averaged(name, getattr(self._tally, name))
        yield "auroc", self._auroc()
        yield "ece", self._calibration_error()

    def _share(self, name: str, successes: Array) -> tuple[str, Metric]:
        low, high = clopper_pearson(int(successes.sum()), len(successes), self._level)
        interval = Interval(low=low, high=high, level=self._level, method="Clopper-Pearson")
        return name, QUANTITIES[name].of(successes.mean(), interval=interval)

    def _top5(self) -> tuple[str, Metric]:
        name = "top5_accuracy"
        if len(self._task.classes) <= 5:
            return name, QUANTITIES[name].missing("With five classes or fewer it cannot miss.")
        if "rank" not in self._columns:
            return name, QUANTITIES[name].missing(_NO_SCORES)
        return self._share(name, self._columns["rank"] < 5)

    def _worst_class(self) -> Metric:
        quantity = QUANTITIES["worst_class_accuracy"]
        if not self._occurring.size:
            return quantity.missing("No class occurs in the test labels.")
        return quantity.of(self._tally.recall[self._occurring].min())

    def _averaged(self, name: str, per_class: Array) -> Metric:
        quantity = QUANTITIES[name]
        if self._task.name == "binary":
            if np.isnan(per_class[1]):
                verb = "is never predicted" if name == "precision" else "has no test input"
                return quantity.missing(f"The positive class {verb}.")
            return quantity.of(per_class[1])
        if not self._occurring.size:
            return quantity.missing("No class occurs in the test labels.")
        # Leaving out a class that is never predicted would reward the model for ignoring it.
        return quantity.of(np.nan_to_num(per_class[self._occurring]).mean())

    def _auroc(self) -> Metric:
        quantity, scores = QUANTITIES["auroc"], self._columns.get("scores")
        if self._task.scores == "none":
            return quantity.missing(_NO_SCORES)
        if scores is None:
            most = MOST_SCORES // len(self._task.classes)
            return quantity.missing(f"It needs every score in memory: set `samples` to {most}.")
        if self._task.name == "binary":
            areas = [auroc(scores[:, 0], self._truth == 1)]
        else:
            flags = self._truth.ndim == 2
            areas = [
                auroc(scores[:, index], self._truth[:, index] if flags else self._truth == index)
                for index in self._occurring
            ]
        if not (defined := [area for area in areas if area is not None]):
            return quantity.missing("It needs test inputs both inside and outside a class.")
        return quantity.of(float(np.mean(defined)))

    @cached_property
    def _reliability(self) -> Reliability | None:
        if self._task.scores in ("none", "unscaled"):
            return None
        return reliability(self._columns["confidence"].ravel(), self._agree.ravel())

    def _calibration_error(self) -> Metric:
        if self._reliability is not None:
            return QUANTITIES["ece"].of(self._reliability.expected_error)
        unknown = "The outputs are not known to be logits or probabilities: set `output_kind`."
        return QUANTITIES["ece"].missing(_NO_SCORES if self._task.scores == "none" else unknown)

    def _findings(self) -> Iterator[Finding]:
        actual, predicted = self._tally.actual, self._tally.predicted
        if self._task.doubt:
            remedy = "Set `output_kind`, or `task: regression`, to say what the output is."
            yield Finding(level="warning", message=self._task.doubt, remedy=remedy)
        if (absent := np.flatnonzero(actual == 0)).size:
            yield Finding(
                level="warning",
                message=f"The test set has no input of {self._listed(absent)}. The results, "
                "including the worst class, cover only the classes that occur.",
                remedy="Add test inputs for every class.",
            )
        if (ignored := np.flatnonzero((actual > 0) & (predicted == 0))).size:
            yield Finding(
                level="warning",
                message=f"The model never predicts {self._listed(ignored)}.",
                remedy="Check the preprocessing and the order of the classes.",
            )

    def _listed(self, indices: Array) -> str:
        names = ", ".join(f"'{self._task.classes[index]}'" for index in indices[:3])
        if len(indices) == 1:
            return f"the class {names}"
        return f"{len(indices):,} classes ({names}{', ...' * (len(indices) > 3)})"

    def _views(self) -> Iterator[View]:
        yield class_table(self._task.classes, self._tally)
        if self._task.single_label:
            yield confusions(self._task.classes, self._truth, self._predicted)
        if self._reliability is not None:
            yield reliability_chart(self._reliability)

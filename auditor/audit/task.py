"""Settle the task from the spec, the model's output and the labels. Never guess between two."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from auditor.data import Labels, Split
from auditor.engine.prepare import sample_rows
from auditor.errors import DataError, NotApplicableError, SpecError
from auditor.methods.task import ScoreKind, Task, TaskName
from auditor.runtime.probe import Probe
from auditor.spec import Spec
from auditor.values import Array

_SAMPLE_ROWS = 16
_FORMS: dict[str, ScoreKind] = {
    "softmax": "probabilities",
    "sigmoid": "probabilities",
    "log_softmax": "log_probabilities",
}


def resolve_task(spec: Spec, probe: Probe, test: Split) -> Task | None:
    """None without labels. NotApplicableError for a task that the auditor does not score."""
    if spec.task == "embedding":
        return Task("embedding")
    if test.labels is None:
        return None
    head = probe.network.head
    if head.rivals:
        raise SpecError(
            f"The model has several outputs ({', '.join([head.output, *head.rivals])}). Say which "
            "one the labels belong to with `output`."
        )
    outputs = probe.forward(sample_rows(test, _SAMPLE_ROWS), ["outputs"])["outputs"]
    return _Evidence(spec, probe, test, test.labels, outputs).task()


@dataclass(frozen=True)
class _Evidence:
    spec: Spec
    probe: Probe
    test: Split
    labels: Labels
    outputs: Array

    def task(self) -> Task:
        self._refuse_maps()
        name = self.spec.task or self._inferred()
        if name == "regression":
            self._require_one_label_per_output()
            return Task(name)
        count = self._class_count(name)
        self._check_labels(name, count)
        declared = self.probe.network.model.classes
        answers = declared or tuple(map(str, range(count)))
        names, codes = self._names_and_codes(name, count, declared)
        return Task(name, self._scores(name, count), names, codes, answers)

    @property
    def _form(self) -> str:
        return self.probe.network.head.form

    @property
    def _answers(self) -> bool:
        return self.probe.network.head.label is not None

    @property
    def _shape(self) -> tuple[int, ...]:
        return tuple(size for size in self.outputs.shape[1:] if size != 1)

    @property
    def _width(self) -> int:
        """The number of scores in a row. A model that gives only a label still has them inside."""
        network = self.probe.network
        if network.model.classes is not None:
            return len(network.model.classes)
        if network.head.label == network.head.output and network.tensors:
            return math.prod(network.tensor(network.head.logits).shape) // network.rows
        return math.prod(self._shape)

    @property
    def _flags(self) -> bool:
        return self.labels.integral and self.labels.low >= 0 and self.labels.high <= 1

    def _mismatch(self, remedy: str) -> DataError:
        return DataError(
            f"The labels do not fit the model: each row has labels of shape "
            f"{list(self.labels.shape)} and outputs of shape {list(self.outputs.shape[1:])}. "
            f"{remedy}"
        )

    def _refuse_maps(self) -> None:
        shape, labels = self._shape, self.labels.shape
        positions = [shape[:axis] + shape[axis + 1 :] for axis in range(len(shape))]
        if self._answers and self.probe.network.head.label == self.probe.network.head.output:
            positions = [shape]
        if labels and labels in positions and self.labels.integral:
            raise NotApplicableError(
                "The labels give a class for each position, as in segmentation or tagging. Only "
                "predictions for whole inputs are scored."
            )

    def _inferred(self) -> TaskName:
        labels, width = self.labels, self._width
        classifies = self._answers or self._form in ("softmax", "log_softmax") or labels.named
        if not labels.integral and not classifies:
            return "regression"
        if not labels.shape:
            if width == 1 and not self._flags and not classifies:
                raise self._ambiguous("one output and whole-number labels", "regression", "binary")
            return "binary" if width <= 2 else "multiclass"
        if classifies or (labels.one_hot and self._form != "sigmoid"):
            return "binary" if width == 2 else "multiclass"
        self._require_one_label_per_output()
        if labels.one_hot:
            raise self._ambiguous("sigmoid outputs and one-hot labels", "multiclass", "multilabel")
        if not self._flags:
            raise self._ambiguous("whole-number labels beyond 0 and 1", "regression", "multilabel")
        return "multilabel"

    def _ambiguous(self, evidence: str, first: TaskName, second: TaskName) -> SpecError:
        return SpecError(
            f"The task is ambiguous, with {evidence}. Set `task: {first}` or `task: {second}` in "
            f"the spec (or pass --set task={first})."
        )

    def _require_one_label_per_output(self) -> None:
        labels, shape = self.labels.shape, self._shape
        flat = min(len(labels), len(shape)) <= 1 and math.prod(labels) == math.prod(shape)
        if labels != shape and not flat:
            raise self._mismatch("There must be one label for each output.")

    def _class_count(self, name: TaskName) -> int:
        width = self._width
        if name != "multilabel" and len(self._shape) > 1:
            raise self._mismatch("A classifier gives one score for each class: check `output`.")
        if name == "binary" and width > 2:
            raise SpecError(f"`task` is binary, but the model gives {width} scores for each row.")
        if name == "multiclass" and width == 1:
            raise SpecError("`task` is multiclass, but the model gives one score: use `binary`.")
        return 2 if name == "binary" else width

    def _check_labels(self, name: TaskName, count: int) -> None:
        labels = self.labels
        if name == "multilabel":
            self._require_one_label_per_output()
            if not self._flags:
                raise DataError("The labels of a multi-label task must all be 0 or 1.")
        elif not labels.integral:
            raise DataError(
                "The labels are not whole numbers, so they name no classes. If they are targets, "
                "set `task: regression`."
            )
        elif labels.shape and labels.shape != (count,):
            raise self._mismatch("Give one class index, or a one-hot vector, for each row.")
        elif labels.shape and not labels.one_hot:
            raise DataError(
                "The labels are not one-hot, but the model predicts one class. If a row can have "
                "several, set `task: multilabel`."
            )

    def _names_and_codes(
        self, name: TaskName, count: int, declared: tuple[str, ...] | None
    ) -> tuple[tuple[str, ...], tuple[float, ...]]:
        given, labels = self.test.class_names, self.labels
        if (
            declared
            and labels.named
            and given
            and (labels.names_assumed or set(given) == set(declared))
        ):
            if strangers := sorted(set(given) - set(declared)):
                raise DataError(
                    f"The label '{strangers[0]}' is not one of the model's classes: "
                    f"{', '.join(declared[:20])}."
                )
            return declared, tuple(given.index(c) if c in given else -1 for c in declared)
        if given is not None and len(given) != count:
            raise DataError(
                f"The data has {len(given)} class names, but the model has {count} classes. List "
                "all of the model's classes, in its order, in `preprocess.class_names`."
            )
        indexed = labels.named or bool(labels.shape)
        codes = (None if indexed else _numbers(declared)) or tuple(map(float, range(count)))
        if name != "multilabel" and not labels.shape:
            self._check_range(codes)
        return given or declared or tuple(map(str, range(count))), codes

    def _check_range(self, codes: tuple[float, ...]) -> None:
        low, high = self.labels.low, self.labels.high
        if low < min(codes) or high > max(codes):
            from_one = " If they count from 1, subtract 1." * (low >= 1 and high == len(codes))
            raise DataError(
                f"The test labels run from {low:g} to {high:g}, but the model's {len(codes)} "
                f"classes are {min(codes):g} to {max(codes):g}.{from_one}"
            )

    def _scores(self, name: TaskName, count: int) -> ScoreKind:
        head, size = self.probe.network.head, math.prod(self._shape)
        if head.label == head.output or size not in (count, 1 if name == "binary" else count):
            return "none"
        if self.spec.output_kind or head.form in _FORMS:
            return self.spec.output_kind or _FORMS[head.form]
        scores = self.outputs.reshape(len(self.outputs), -1).astype(np.float64)
        if head.form == "linear" or not np.isfinite(scores).all():
            return "logits"
        if size > 1 and scores.min() >= 0 and np.allclose(scores.sum(axis=1), 1, atol=0.01):
            return "probabilities"
        if size > 1 and np.allclose(logsumexp(scores, axis=1), 0, atol=0.01):
            return "log_probabilities"
        if self._answers or (size > 1 and name != "multilabel"):
            return "unscaled"
        raise SpecError(
            f"The graph does not show whether '{head.output}' holds logits or probabilities, and "
            "the decision depends on it. Set `output_kind: logits` or `output_kind: probabilities`."
        )


def _numbers(classes: tuple[str, ...] | None) -> tuple[float, ...] | None:
    try:
        return None if classes is None else tuple(map(float, classes))
    except ValueError:
        return None

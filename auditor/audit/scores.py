"""Decide what a classifier's scores are, and whether they can be believed."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from auditor.errors import SpecError
from auditor.graph.head import Head
from auditor.graph.model import Model
from auditor.methods.task import ScoreKind, Task, TaskName
from auditor.runtime.probe import Signal
from auditor.spec import Spec
from auditor.values import Array

_FORMS: dict[str, ScoreKind] = {
    "softmax": "probabilities",
    "sigmoid": "probabilities",
    "log_softmax": "log_probabilities",
}
_LEAST_AGREEMENT = 0.75  # Probabilities fitted afterwards may differ from the label near a tie.


def score_kind(name: TaskName, classes: int, spec: Spec, head: Head, outputs: Array) -> ScoreKind:
    """From the graph if it shows, and otherwise from the `outputs` of a few rows."""
    size = outputs[0].size
    if head.label == head.output or size not in (classes, 1 if name == "binary" else classes):
        return "none"
    if spec.output_kind or head.form in _FORMS:
        return spec.output_kind or _FORMS[head.form]
    scores = outputs.reshape(len(outputs), -1).astype(np.float64)
    if head.form == "linear" or not np.isfinite(scores).all():
        return "logits"
    if size > 1 and scores.min() >= 0 and np.allclose(scores.sum(axis=1), 1, atol=0.01):
        return "probabilities"
    if size > 1 and np.allclose(logsumexp(scores, axis=1), 0, atol=0.01):
        return "log_probabilities"
    if head.label or (size > 1 and name != "multilabel"):
        return "unscaled"
    raise SpecError(
        f"The graph does not show whether '{head.output}' holds logits or probabilities, and the "
        "decision depends on it. Set `output_kind: logits` or `output_kind: probabilities`, or "
        "`task: regression` if it is neither."
    )


def checked_against_outputs(
    task: Task, spec: Spec, model: Model, said: Mapping[Signal, Array]
) -> Task:
    """Drops scores that contradict the model's own label, and doubts a logit that looks bounded."""
    if not task.single_label or task.scores == "none":
        return task
    outputs = said["outputs"]
    if "predictions" in said:
        agreement = task.decide(outputs, said["predictions"], None) == task.decide(
            outputs, None, None
        )
        if agreement.mean() < _LEAST_AGREEMENT or _scores_pairs_of_classes(model):
            return replace(task, scores="none")
        return task
    assumed_logit = outputs[0].size == 1 and task.scores == "logits" and spec.output_kind is None
    if assumed_logit and outputs.min() > -0.5 and outputs.max() < 1.5 and outputs.mean() > 0:
        doubt = (
            "The output is taken as a logit and cut at 0, but it stays near [0, 1], as a "
            "probability or a regression would."
        )
        return replace(task, doubt=doubt)
    return task


def _scores_pairs_of_classes(model: Model) -> bool:
    """A support vector machine without fitted probabilities scores one class against another."""
    return any(
        node.op_type == "SVMClassifier" and not node.attributes.get_floats("prob_a", [])
        for node in model.graph
    )

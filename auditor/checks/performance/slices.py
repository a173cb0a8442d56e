"""The same scores on parts of the test set: each class, and each value of a metadata column."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from auditor.checks.performance.quantities import QUANTITIES
from auditor.data import Split
from auditor.methods.classification import clopper_pearson
from auditor.methods.task import Task
from auditor.report import Cell, Column, Interval, Score, Slice, Table
from auditor.values import Array

CLASS = "class"
SLICEABLE = ("accuracy", "mse", "mae")


def score_slices(task: Task, split: Split, columns: dict[str, Array], level: float) -> list[Slice]:
    """`columns` holds the predictions for the rows of `split`, in order."""
    if task.name == "regression":
        per_row = {"mse": columns["squared"], "mae": columns["absolute"]}
    else:
        per_row = {"accuracy": correct_rows(columns)}
    return [
        Slice(by=by, name=name, rows=int(chosen.sum()), metrics=_scores(per_row, chosen, level))
        for by, name, chosen in _members(task, split, columns)
    ]


def correct_rows(columns: dict[str, Array]) -> Array:
    agree = columns["truth"] == columns["predicted"]
    return np.asarray(agree.reshape(len(agree), -1).all(axis=1))


def slice_tables(slices: Sequence[Slice]) -> Iterator[Table]:
    """One for each metadata column. The classes have their own table."""
    for by in dict.fromkeys(part.by for part in slices if part.by != CLASS):
        parts = [part for part in slices if part.by == by]
        scores = max((part.metrics for part in parts), key=len)
        columns = [Column(title=by), Column(title="Inputs", unit="count")]
        columns += [Column(title=QUANTITIES[n].title, unit=QUANTITIES[n].unit) for n in scores]
        caption = "A slice with few inputs is noisy, and one with none has no value."
        if "accuracy" in scores and (interval := scores["accuracy"].interval):
            columns += [Column(title=title, unit="share") for title in ("From", "To")]
            caption += f" From and To are the ends of its {interval.level * 100:g}% interval."
        rows = [_row(part, len(columns)) for part in parts]
        yield Table(title=f"Each slice by {by}", caption=caption, columns=columns, rows=rows)


def _members(
    task: Task, split: Split, columns: dict[str, Array]
) -> Iterator[tuple[str, str, Array]]:
    for index, name in enumerate(task.classes):
        truth = columns["truth"]
        yield CLASS, name, truth[:, index] if truth.ndim == 2 else truth == index
    for by, column in split.dataset.metadata.items():
        codes = column.take(split.rows)
        for index, name in enumerate(column.names):
            yield by, name, codes == index


def _scores(per_row: Mapping[str, Array], chosen: Array, level: float) -> dict[str, Score]:
    scores = {}
    for name, values in per_row.items() if chosen.any() else ():
        part, interval = values[chosen], None
        if part.dtype == bool:
            low, high = clopper_pearson(int(part.sum()), len(part), level)
            interval = Interval(low=low, high=high, level=level, method="Clopper-Pearson")
        if np.isfinite(mean := float(part.mean())):
            scores[name] = Score(value=mean, interval=interval)
    return scores


def _row(part: Slice, width: int) -> list[Cell]:
    cells: list[Cell] = [part.name, part.rows]
    for name in SLICEABLE:
        if score := part.metrics.get(name):
            cells.append(score.value)
            cells += [score.interval.low, score.interval.high] if score.interval else []
    return cells if len(cells) == width else [*cells[:2], *[None] * (width - 2)]

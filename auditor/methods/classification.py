"""Scores for classifiers, from per-row results."""

from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

from auditor.values import Array

CALIBRATION_BINS = 15


def clopper_pearson(successes: int, trials: int, level: float) -> tuple[float, float]:
    """The exact two-sided interval for a share."""
    tail, failures = (1 - level) / 2, trials - successes
    low = betaincinv(successes, failures + 1, tail) if successes else 0
    high = betaincinv(successes + 1, failures, 1 - tail) if failures else 1
    return float(low), float(high)


def auroc(scores: Array, positive: Array) -> float | None:
    """The chance that a positive row outscores a negative one, ties counting half."""
    negatives, positives = np.sort(scores[~positive]), scores[positive]
    if not negatives.size or not positives.size:
        return None
    beaten = np.searchsorted(negatives, positives, "left").sum()
    not_ahead = np.searchsorted(negatives, positives, "right").sum()
    return float((beaten + not_ahead) / (2 * negatives.size * positives.size))


class Reliability(NamedTuple):
    """The bins of confidence that hold any row."""

    rows: Array
    confidence: Array
    accuracy: Array

    @property
    def expected_error(self) -> float:
        return float(np.average(np.abs(self.accuracy - self.confidence), weights=self.rows))


def reliability(confidence: Array, correct: Array) -> Reliability:
    """Equal-width bins, closed on the right, as in Guo et al. (2017)."""
    bins = (np.ceil(confidence * CALIBRATION_BINS).astype(np.intp) - 1).clip(
        0, CALIBRATION_BINS - 1
    )
    rows = np.bincount(bins)
    used = rows > 0
    mean_confidence = np.bincount(bins, confidence)[used] / rows[used]
    return Reliability(rows[used], mean_confidence, np.bincount(bins, correct)[used] / rows[used])


class Tally(NamedTuple):
    """Counts for each class. A ratio with nothing to divide by is NaN."""

    hits: Array
    actual: Array
    predicted: Array

    @property
    def precision(self) -> Array:
        return _ratio(self.hits, self.predicted)

    @property
    def recall(self) -> Array:
        return _ratio(self.hits, self.actual)

    @property
    def f1(self) -> Array:
        return _ratio(2 * self.hits, self.actual + self.predicted)


def tally(truth: Array, predicted: Array, classes: int) -> Tally:
    """From class indices [rows], or from flags [rows, classes]."""
    if truth.ndim == 2:
        return Tally((truth & predicted).sum(axis=0), truth.sum(axis=0), predicted.sum(axis=0))
    counted = (truth[truth == predicted], truth, predicted)
    return Tally(*(np.bincount(indices, minlength=classes) for indices in counted))


def _ratio(numerator: Array, denominator: Array) -> Array:
    return np.asarray(numerator / np.where(denominator > 0, denominator, np.nan))

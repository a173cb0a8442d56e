"""Coefficients and intervals, against SciPy on explicit resamples."""

import numpy as np
import pytest
from scipy import stats

from auditor.study.correlation import correlate
from auditor.study.record import ModelResult, Point

PEERS = {"pearson": stats.pearsonr, "spearman": stats.spearmanr}


def models_of(families):
    """From {family: [each model's rows of (x, y)]}."""
    return [
        ModelResult(
            family=family,
            model=str(index),
            audit="base.yaml",
            status="ok",
            points=[Point(size=at + 1, values={"x": x, "y": y}) for at, (x, y) in enumerate(rows)],
        )
        for family, models in families.items()
        for index, rows in enumerate(models)
    ]


def pair(families, resamples=200):
    return correlate(models_of(families), ["x", "y"], resamples=resamples, level=0.9, seed=3)[0]


def peer(method, models):
    rows = [row for rows in models for row in rows if None not in row]
    return PEERS[method](*zip(*rows, strict=True)).statistic


@pytest.mark.parametrize("method", PEERS)
def test_matches_scipy_with_ties_gaps_and_uneven_models(method):
    random = np.random.default_rng(0)
    families = {
        name: [(random.normal(size=2) + random.normal(size=(3 + at, 2))).round().tolist()
               for at in range(count)]
        for name, count in (("a", 5), ("b", 4))
    }  # fmt: skip
    families["a"][1][0][0] = families["b"][2][1][1] = None
    found = getattr(pair(families), method)
    own = {name: peer(method, models) for name, models in families.items()}
    assert found.families == pytest.approx(own)
    assert found.value == pytest.approx(np.mean(list(own.values())))

    drawing, draws = np.random.default_rng(3), []
    for models in families.values():
        counts = drawing.multinomial(len(models), np.full(len(models), 1 / len(models)), 200)
        chosen = [np.repeat(range(len(models)), row) for row in counts]
        draws.append([peer(method, [models[at] for at in row]) for row in chosen])
    expected = np.quantile(np.mean(draws, axis=0), [0.05, 0.95])
    assert [found.interval.low, found.interval.high] == pytest.approx(expected)


def test_repeating_a_models_points_does_not_narrow_the_interval():
    rows = np.random.default_rng(1).normal(size=(8, 2)).tolist()
    once, often = (pair({"a": [[row] * times for row in rows]}).pearson for times in (1, 20))
    assert once.interval.high - once.interval.low > 0.5
    assert often.interval.low == pytest.approx(once.interval.low)
    assert often.interval.high == pytest.approx(once.interval.high)


def test_intervals_of_nine_models_mostly_hold_the_truth():
    draws = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], (200, 9, 1))
    intervals = [pair({"a": rows.tolist()}).pearson.interval for rows in draws]
    assert 0.8 <= np.mean([one.low <= 0.5 <= one.high for one in intervals]) <= 0.95


def test_families_are_not_pooled():
    falling = [[(0, 2)], [(1, 1)], [(2, 0)]]
    shifted = [[(x + 100, y + 100)] for [(x, y)] in falling]
    assert pair({"a": falling, "b": shifted}).pearson.value == pytest.approx(-1)


@pytest.mark.parametrize("column", [[1.0] * 4, [0.0] * 4, [0.3, 0.1 + 0.2, 0.3, 0.3]])
def test_a_constant_column_is_undefined_and_left_out_of_the_mean(column):
    flat = [[(x, y)] for y, x in enumerate(column)]
    alone = pair({"flat": flat})
    for found in (alone.pearson, alone.spearman):
        assert (found.value, found.interval) == (None, None)
        assert "x is constant" in found.reason
    mixed = pair({"flat": flat, "rising": [[(at, 2 * at)] for at in range(4)]}).pearson
    assert mixed.value == pytest.approx(1)
    assert mixed.families["flat"] is None


def test_too_little_gives_a_reason():
    assert "fewer than 3 different" in pair({"a": [[(0, 0)] * 5, [(1, 1)] * 5]}).pearson.reason
    assert "no point has both" in pair({"a": [[(None, 1), (1, None)]]}).pearson.reason
    lone = pair({"a": [[(0, 0), (1, 2), (2, 3)]], "b": [[(at, at)] for at in range(5)]}).pearson
    assert lone.value is not None
    assert lone.interval is None
    assert "'a' has fewer than 4 models" in lone.reason


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_the_scale_does_not_matter(scale):
    rows = np.random.default_rng(2).normal(size=(6, 1, 2))
    found = pair({"a": (scale * rows).tolist()}).pearson.value
    assert found == pytest.approx(peer("pearson", rows.tolist()))

import numpy as np
import pytest
from scipy import optimize, stats

from auditor.methods.robustness import losses
from auditor.methods.robustness.ascent import apgd
from auditor.methods.robustness.corruptions import IMAGE_LEVELS, corrupt_images
from auditor.methods.robustness.extremes import upper_ends
from auditor.methods.robustness.threat import uniform_in_ball


@pytest.mark.parametrize(("norm", "order"), [("l1", 1), ("l2", 2), ("linf", np.inf)])
def test_points_are_uniform_in_the_ball(norm, order):
    points = uniform_in_ball(np.random.default_rng(0), norm, 4000, 5)
    volumes = np.linalg.norm(points, order, axis=1) ** 5
    assert stats.kstest(volumes, "uniform").pvalue > 0.01
    assert np.abs(points.mean(axis=0)).max() < 0.03


@pytest.mark.parametrize("loss", [losses.cross_entropy, losses.logit_ratio, losses.towards_rival])
def test_each_slope_points_along_its_loss(loss):
    truth, rival = np.array([1]), np.array([3])
    for logits in np.random.default_rng(0).normal(size=(10, 5)):
        numeric = optimize.approx_fprime(logits, lambda z: loss(z[None], truth, rival)[0][0])
        slope = loss(logits[None], truth, rival)[1][0]
        scale = np.ptp(np.sort(logits)[-3:]) if loss is losses.logit_ratio else 1
        np.testing.assert_allclose(slope, scale * numeric, atol=1e-4)


def test_apgd_reviews_at_the_published_steps():
    assert list(apgd(100, losses.cross_entropy, 1).checkpoints()) == [
        22,
        41,
        57,
        70,
        80,
        87,
        93,
        99,
    ]


def test_the_fit_agrees_with_scipy():
    maxima = 10 - np.random.default_rng(0).weibull(4, (3, 200))
    ends, held = upper_ends(maxima)
    assert held.all()
    for row, end in zip(maxima, ends, strict=True):
        data = (row.max() - row) / np.ptp(row)
        fit = optimize.minimize(
            lambda p, data=data: stats.weibull_min.nnlf(p, data) + 0.01 * p[2] ** 2,
            [4, -0.1, 0.6],
            method="Nelder-Mead",
        )
        assert end == pytest.approx(row.max() - fit.x[1] * np.ptp(row), abs=0.005)


def test_the_largest_maximum_stands_in_for_a_useless_fit():
    two_heaps = np.r_[np.linspace(1, 1.01, 100), np.linspace(4.99, 5, 100)]
    ends, held = upper_ends(np.stack([np.zeros(200), np.full(200, 3), two_heaps]))
    assert ends.tolist() == [0, 3, 5]
    assert not held.any()


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("kind", IMAGE_LEVELS)
def test_damage_grows_with_severity(kind, channels):
    random = np.random.default_rng(0)
    images = random.random((2, 8, 8, channels)).repeat(3, axis=1).repeat(4, axis=2)
    noise = random.normal(size=images.shape)
    damaged = np.array([corrupt_images(images, kind, level, noise) for level in range(1, 6)])
    assert 0 <= damaged.min() <= damaged.max() <= 1
    assert (np.diff(np.abs(damaged - images).mean(axis=(1, 2, 3, 4)), prepend=0) > 0).all()

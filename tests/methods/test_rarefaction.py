from fractions import Fraction
from itertools import combinations
from math import comb

import numpy as np
import pytest

from auditor.methods.rarefaction import at_size, greedy_cover, size_for

ABOVE = np.random.default_rng(0).random((9, 40)) < np.linspace(0, 0.6, 40)


def brute_force(size):
    return np.mean([ABOVE[list(rows)].any(axis=0).mean() for rows in combinations(range(9), size)])


@pytest.mark.parametrize("size", range(10))
def test_the_mean_over_all_subsets(size):
    assert at_size(ABOVE.sum(axis=0), 9, size) == pytest.approx(brute_force(size), abs=1e-12)


def test_a_million_rows_against_exact_fractions():
    rows, counts = 10**6, [0, 1, 977, 20_000, 10**6]
    exact = sum(1 - Fraction(comb(rows - count, 100), comb(rows, 100)) for count in counts) / 5
    assert at_size(np.array(counts), rows, 100) == pytest.approx(float(exact), abs=1e-8)


@pytest.mark.parametrize("target", [0.1, 0.5, brute_force(4), brute_force(9), 1])
def test_the_fewest_inputs_for_a_target(target):
    expected = next((size for size in range(1, 10) if brute_force(size) >= target), None)
    assert size_for(ABOVE.sum(axis=0), 9, target) == expected


def test_the_greedy_cover_stops_when_nothing_is_added():
    sets = [{0, 1}, {1, 2, 3, 9}, {0, 4}, {0, 1}, {9}, {0, 4}]
    bits = np.packbits([[neuron in own for neuron in range(11)] for own in sets], axis=1)
    assert greedy_cover(bits, 5) == [(1, 4), (2, 2)]
    assert greedy_cover(bits, 1) == [(1, 4)]

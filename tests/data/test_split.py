import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from auditor.data import Labels, Preprocess
from auditor.errors import DataError

X = np.arange(100.0).reshape(100, 1)
SHAPE = ("N", 1)


def test_samples_are_prefixes_of_one_permutation(load):
    order = np.random.default_rng(7).permutation(100).tolist()
    split = load({"inputs": X, "samples": 50}, SHAPE, seed=7)
    part, rest = split.divide(20)
    assert split.rows.tolist() == sorted(order[:50])
    assert part.rows.tolist() == sorted(order[:20])
    assert rest.rows.tolist() == sorted(order[20:50])
    assert rest.sample(5).read(0, 9).inputs["in"].ravel().tolist() == sorted(order[20:25])
    assert len(split.sample(500)) == 50
    assert (rest.summary().rows, rest.summary().available_rows) == (30, 100)


def test_batches_cover_a_range(load):
    batches = list(load(X, SHAPE).batches(4, 10, 20))
    assert [(batch.start, len(batch)) for batch in batches] == [(10, 4), (14, 4), (18, 2)]


def test_an_error_ahead_arrives_with_its_own_batch(load):
    batches = load(np.where(X == 25, np.nan, X), SHAPE).batches(10)
    assert [next(batches).start, next(batches).start] == [0, 10]
    with pytest.raises(DataError, match="row 25 holds NaN"):
        next(batches)


def test_an_abandoned_reader_stops(load):
    before = set(threading.enumerate())
    batches = load(X, SHAPE).batches(1)
    next(batches)
    (thread,) = set(threading.enumerate()) - before
    del batches
    thread.join(30)
    assert not thread.is_alive()


def test_threads_can_share_a_split(load, tmp_path):
    np.savez_compressed(tmp_path / "a.npz", x=X)
    split, starts = load("a.npz", SHAPE), np.random.default_rng(0).permutation(100).tolist()
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda at: split.read(at, at + 1).inputs["in"].item(), starts)
        assert list(found) == starts


def test_other_preprocessing_keeps_the_rows(load):
    split = load((X[:3], ["b", "a", "b"]), SHAPE)
    other = split.with_preprocess(Preprocess(scale=3, class_names=["b", "c", "A"])).renamed("new")
    assert split.read(0, 3).labels.tolist() == [1, 0, 1]
    assert other.read(0, 3).labels.tolist() == [0, 2, 0]
    assert other.read(0, 3).inputs["in"].ravel().tolist() == [0, 3, 6]
    assert (other.name, other.labels.names_assumed) == ("new", False)
    assert other.summary().preprocessing["scale"] == 3


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([[2.0], [0.0]], Labels((), True, 0, 2, False)),
        ([0.5, -1], Labels((), False, -1, 0.5, False)),
        ([[0, 1], [1, 0]], Labels((2,), True, 0, 1, True)),
        ([[1, 1], [1, 0]], Labels((2,), True, 0, 1, False)),
        ([[2, -1], [1, 0]], Labels((2,), True, -1, 2, False)),
        ([b"dog", b"cat"], Labels((), True, 0, 1, False, True, True)),
    ],
)
def test_labels_are_described(load, labels, expected):
    split = load((X[:2], labels), SHAPE)
    assert split.labels == expected
    assert split.read(0, 2).labels.shape == (2, *expected.shape)


def test_a_sample_cannot_lose_a_class(load):
    labels = np.array(["a"] + ["b"] * 99)
    split = load({"inputs": X, "labels": labels, "samples": 2}, SHAPE)
    assert (split.class_names, split.read(0, 2).labels.tolist()) == (("a", "b"), [1, 1])


def test_an_unknown_name_is_refused(load):
    with pytest.raises(DataError, match="row 1 has the label 'cow'"):
        load((X[:2], ["cat", "cow"]), SHAPE, class_names=["cat", "dog"])

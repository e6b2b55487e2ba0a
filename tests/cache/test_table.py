"""PBR and the cache's pure functions, against NumPy and Python sets."""

import jax
import numpy as np
import pytest

from nearhop import cache

NODES = 50
X = np.arange(NODES * 2, dtype=np.float32).reshape(NODES, 2)


def test_match_agrees_with_numpy():
    rng = np.random.default_rng(0)
    previous, current = rng.permutation(NODES)[:30], rng.permutation(NODES)[:20]
    _, here, there = np.intersect1d(current, previous, return_indices=True)
    expected = np.full(20, -1)
    expected[here] = there
    assert (cache.match(previous, current, NODES) == expected).all()


def test_padding_matches_nothing():
    previous, current = np.array([4, -1, 2, 5]), np.array([-1, 2, 4, 5, 0])
    assert cache.match(previous, current, 5).tolist() == [-1, 2, 0, -1, -1]
    assert cache.match(previous[:0], current, 5).tolist() == [-1] * 5


@pytest.mark.parametrize("reuse", [False, True])
@pytest.mark.parametrize("static", [[], [3], [0, 9, 17, 30, 49]])
def test_only_rows_that_are_not_there_are_fetched(static, reuse):
    rng, lookup = np.random.default_rng(0), jax.jit(cache.lookup)
    rows, directory = cache.init(np.int32(static), X[static], NODES, 20, reuse)
    previous, slot_of = set(), {}
    for count in (20, 15, 20, 1, 20):
        ids = rng.permutation(NODES)[:count]
        directory, found = lookup(directory, np.append(ids, [-1] * (20 - count)).astype(np.int32))
        rows = cache.write(rows, found.places, X[np.asarray(found.missing)])
        slots, missing = np.asarray(found.slots)[:count], set(found.missing.tolist()) - {-1}
        assert (np.asarray(rows)[slots] == X[ids]).all()
        if reuse:
            assert missing <= set(ids) - set(static) - previous
            assert all(
                slot_of.get(node, slot) == slot for node, slot in zip(ids, slots, strict=True)
            )
        else:
            assert missing == set(ids) - set(static)
        previous, slot_of = set(ids), dict(zip(ids, slots, strict=True))

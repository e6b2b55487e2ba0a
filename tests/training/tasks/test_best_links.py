import tracemalloc

import numpy as np
import pytest

from nearhop.graph.graph import Graph
from nearhop.training.tasks.best_links import best_links, pair_scores

RNG = np.random.default_rng(0)
OUTPUTS = RNG.normal(size=(20, 5)).astype(np.float32)
DENSE = np.float64(OUTPUTS) @ OUTPUTS.T


@pytest.mark.parametrize(("top", "chunk"), [(3, 70), (50, 1)])
def test_the_best_partners_are_new_in_both_directions(top, chunk):
    ends = np.c_[RNG.integers(20, size=(2, 60)), [[0] * 20, range(20)]]
    partners, scores = best_links(OUTPUTS, Graph(*ends, 20), top, chunk)
    for node in range(20):
        known = {node, *ends[1, ends[0] == node], *ends[0, ends[1] == node]}
        expected = [other for other in np.argsort(-DENSE[node]) if other not in known][:top]
        assert partners[node].tolist() == expected + [-1] * (min(top, 20) - len(expected))
        np.testing.assert_allclose(scores[node, : len(expected)], DENSE[node, expected], atol=1e-5)


def test_memory_does_not_grow_with_the_square_of_the_nodes():
    graph, outputs = Graph(*RNG.integers(3000, size=(2, 3000)), 3000), RNG.normal(size=(3000, 2))
    best_links(outputs[:20], Graph([0], [1], 20), 1)
    tracemalloc.start()
    best_links(outputs, graph, 1, chunk=300_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 3000**2 / 4


def test_pairs_are_scored_in_order():
    pairs = RNG.integers(20, size=(33, 2))
    np.testing.assert_allclose(pair_scores(OUTPUTS, pairs, 50), DENSE[*pairs.T], atol=1e-5)

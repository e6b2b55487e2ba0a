from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from nearhop.errors import NearhopError
from nearhop.graph.graph import Graph
from nearhop.training.tasks.link_split import split_links

PARTS = ("train", "val", "test", "val_negatives", "test_negatives")
PATH = Graph(np.array([0, 1, 1, 2, 2, 3]), np.array([1, 0, 2, 1, 3, 2]), 4)


def tangle(nodes, edges):
    """Directed, with duplicates and self loops. An edge's weight and feature are its number."""
    ends, numbers = np.random.default_rng(0).integers(nodes, size=(2, edges)), np.arange(edges)
    return Graph(*ends, nodes, weights=numbers, edges={"number": numbers})


def unordered(pairs):
    return [frozenset(pair) for pair in np.asarray(pairs).tolist()]


@pytest.mark.parametrize("graph", [PATH, tangle(40, 300), tangle(12, 200)], ids=range(3))
@pytest.mark.parametrize("seed", range(3))
def test_no_pair_is_in_two_parts_and_none_held_out_carries_a_message(graph, seed):
    split = split_links(graph, 0.05, 0.1, seed)
    train, val, test, *negatives = parts = [unordered(getattr(split, name)) for name in PARTS]
    edges = unordered(np.c_[graph.senders, graph.receivers])
    pairs = [pair for part in parts for pair in part]
    assert all(parts) and len(set(pairs)) == len(pairs) and {len(pair) for pair in pairs} == {2}
    assert {*train, *val, *test} == {edge for edge in edges if len(edge) == 2}
    kept = [e for e, edge in enumerate(edges) if edge not in (*val, *test)]
    np.testing.assert_array_equal(split.graph.senders, graph.senders[kept])
    np.testing.assert_array_equal(split.graph.receivers, graph.receivers[kept])
    if graph.weights is not None:
        assert split.graph.weights.tolist() == split.graph.edges["number"].tolist() == kept
    unlinked = graph.num_nodes * (graph.num_nodes - 1) // 2 - len(train + val + test)
    assert sum(map(len, negatives)) == min(len(val + test), unlinked)


def test_the_split_follows_the_seed_and_not_the_edges_order_or_direction():
    graph = tangle(60, 500)
    turned = replace(graph, senders=graph.receivers[::-1], receivers=graph.senders[::-1])
    one, same = (split_links(each, 0.05, 0.1, 0) for each in (graph, turned))
    other, links = split_links(graph, 0.05, 0.1, 1), len(one.train) + len(one.val) + len(one.test)
    assert (len(one.val), len(one.test)) == (round(0.05 * links), round(0.1 * links))
    for name in PARTS:
        assert getattr(one, name).tolist() == getattr(same, name).tolist()
        assert getattr(one, name).tolist() != getattr(other, name).tolist()


def test_negatives_are_uniform_over_the_unlinked_pairs():
    graph = replace(PATH, num_nodes=6)
    drawn = Counter(
        unordered([split_links(graph, 0, 0.1, s).test_negatives[0] for s in range(1200)])
    )
    assert len(drawn) == 12 and all(abs(count - 100) < 40 for count in drawn.values())


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        (Graph(np.array([0, 1, 2]), np.array([1, 0, 2]), 3), "leaves none to train on"),
        (Graph(np.zeros(0, int), np.zeros(0, int), 3), "has 0 links"),
        (Graph(*np.triu_indices(5, 1), 5), "0 pairs of nodes that are not linked"),
    ],
)
def test_too_few_or_too_many_links_are_refused(graph, cause):
    with pytest.raises(NearhopError, match=cause):
        split_links(graph, 0.05, 0.1, 0)

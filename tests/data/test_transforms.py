from dataclasses import replace

import numpy as np
import pytest

from nearhop.data.transforms import normalize_rows, undirected
from nearhop.graph.graph import Graph


def test_normalize_rows(refused):
    graph = Graph(None, None, 3, x=np.array([[1, 3], [0, 0], [-1, 1]], np.float32))
    result = normalize_rows(graph)
    assert result.x.tolist() == [[0.25, 0.75], [0, 0], [-0.5, 0.5]]
    assert (result.x.dtype, len(result.notes), graph.x[0, 1]) == (np.float32, 1, 3)
    refused("needs x", normalize_rows, replace(graph, x=None))


@pytest.mark.parametrize("edges", [0, 700])
def test_each_pair_keeps_its_first_data(random_graph, edges):
    graph = random_graph(edges=edges)
    given = list(enumerate(zip(graph.senders.tolist(), graph.receivers.tolist(), strict=True)))
    given = [(e, (a, b)) for e, (a, b) in given if a != b]
    given += [(e, (b, a)) for e, (a, b) in given]
    first = {pair: edge for edge, pair in reversed(given)}

    result, bare = undirected(graph), undirected(replace(graph, edges=None, weights=None))
    for found in (result, bare):
        assert list(zip(found.senders, found.receivers, strict=True)) == sorted(first)
    kept = [first[pair] for pair in sorted(first)]
    np.testing.assert_array_equal(result.weights, graph.weights[kept])
    np.testing.assert_array_equal(result.edges, graph.edges[kept])


def test_the_largest_ids_do_not_overflow():
    last = 2**31 - 2
    result = undirected(Graph(np.int32([last]), np.int32([5]), last + 1))
    assert (result.senders.tolist(), result.receivers.tolist()) == ([5, last], [last, 5])

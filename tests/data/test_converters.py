from types import SimpleNamespace

import networkx as nx
import numpy as np
import pytest
from scipy import sparse

import nearhop

EDGES = np.array([[0, 1, 1], [1, 2, 2]])
X = np.arange(8, dtype=np.float32).reshape(4, 2)


class Tensor:
    """The methods of a torch tensor that lead to its array."""

    def __init__(self, array):
        self.numpy = lambda: np.asarray(array)
        self.detach = self.cpu = self.to_dense = lambda: self


def dense(graph):
    ends = graph.senders, graph.receivers
    return sparse.coo_array((graph.weights, ends), (graph.num_nodes,) * 2).toarray()


def test_numpy_edges_are_taken_as_given():
    for edges, x in ((EDGES, X), (EDGES.T.tolist(), sparse.csr_array(X))):
        graph = nearhop.from_numpy(edges, x=x)
        np.testing.assert_array_equal([graph.senders, graph.receivers], EDGES)
        np.testing.assert_array_equal(graph.x, X, strict=True)


@pytest.mark.parametrize(
    "given, y, classes",
    [
        (["b", None, "a", np.nan], [1, -1, 0, -1], ("a", "b")),
        (np.array([["b"], ["a"], ["a"], [""]]), [1, 0, 0, -1], ("a", "b")),
        (np.array([b"b", b"a", b"a", b"b"]), [1, 0, 0, 1], ("a", "b")),
        ([1, None, 0, 1], [1, -1, 0, 1], None),
        ([0.5, None, 2, 1], [0.5, np.nan, 2, 1], None),
    ],
)
def test_labels_may_be_text_or_missing(given, y, classes):
    graph = nearhop.from_numpy(EDGES, y=given)
    np.testing.assert_array_equal(graph.y, y)
    assert graph.classes == classes
    np.testing.assert_array_equal(graph.train_mask | graph.val_mask | graph.test_mask, graph.y >= 0)


def test_bad_arrays(refused):
    refused("no array labels", nearhop.from_numpy, EDGES, labels=[0])
    refused("edge 1", nearhop.from_numpy, EDGES, x=X[:2])
    refused("several lengths", nearhop.from_numpy, [[0, 1], [1]])
    refused("give an array of numbers", nearhop.from_numpy, [["a"], ["b"]])
    refused("square", nearhop.from_scipy, sparse.csr_array(X))


def test_scipy_rows_are_senders():
    matrix = np.triu(np.arange(16).reshape(4, 4) % 3)
    graph = nearhop.from_scipy(sparse.csc_matrix(matrix), x=X)
    np.testing.assert_array_equal(dense(graph), matrix)
    np.testing.assert_array_equal(graph.x, X)


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph])
def test_networkx_agrees_with_its_own_matrix(kind, refused):
    source = kind([("z", "007", {"weight": 2.5}), ("007", 7), ("007", 7), (7, 7)])
    source.add_node("alone", club="red")
    for node, row in zip(source, X, strict=True):
        source.add_node(node, age=row[0], place=row)
    graph = nearhop.from_networkx(source, features=["age", "place"], label="club")
    np.testing.assert_array_equal(dense(graph), nx.to_numpy_array(source))
    np.testing.assert_array_equal(graph.x, X[:, [0, 0, 1]])
    assert graph.node_ids.tolist() == ["z", "007", "7", "alone"]
    assert (graph.y.tolist(), graph.classes) == ([-1, -1, -1, 0], ("red",))
    refused("'z' has no attribute 'club'", nearhop.from_networkx, source, features="club")
    refused("cannot be a feature", nearhop.from_networkx, source, features="age", label="age")


def test_pyg(refused):
    arrays = {"edge_index": EDGES, "x": X, "y": [[1], [0], [1], [0]], "edge_attr": [4.0, 5, 6]}
    arrays["train_mask"] = np.eye(4, 2, dtype=bool)
    data = SimpleNamespace(num_nodes=4, **{name: Tensor(a) for name, a in arrays.items()})
    graph = nearhop.from_pyg(data, split=1)
    np.testing.assert_array_equal([graph.senders, graph.receivers], EDGES)
    np.testing.assert_array_equal(graph.x, X)
    assert (graph.y.tolist(), graph.edges.tolist()) == ([1, 0, 1, 0], [[4], [5], [6]])
    assert graph.train_mask.tolist() == [False, True, False, False]
    refused("from 0 to 1", nearhop.from_pyg, data, split=2)
    refused("homogeneous", nearhop.from_pyg, SimpleNamespace(edge_types=[]))

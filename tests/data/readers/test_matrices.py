"""Matrix Market, and the .npz layouts of SciPy, gnn-benchmark and the heterophilous suite."""

import gzip

import numpy as np
import pytest
import scipy.io
from scipy import sparse

import nearhop

A = np.array([[0, 2, 0, 0], [0, 0, 0.5, 0], [3, 0, 1, 0], [0, 0, 0, 0]])
X = np.array([[1, 0], [0, 2], [0, 0], [3, 4]], np.float32)
BANNER = "%%MatrixMarket matrix coordinate"


def dense(graph):
    matrix = np.zeros((graph.num_nodes,) * 2)
    np.add.at(
        matrix, (graph.senders, graph.receivers), 1 if graph.weights is None else graph.weights
    )
    return matrix


def csr_parts(prefix, matrix):
    names = ("data", "indices", "indptr", "shape")
    return {f"{prefix}_{name}": getattr(sparse.csr_array(matrix), name) for name in names}


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "dia", "mtx", "dense mtx"])
def test_rows_are_senders_and_entries_are_weights(tmp_path, layout):
    if "mtx" in layout:
        scipy.io.mmwrite(tmp_path / "g.mtx", A if "dense" in layout else sparse.coo_array(A))
    else:
        sparse.save_npz(tmp_path / "g.npz", sparse.coo_array(A).asformat(layout))
    np.testing.assert_array_equal(dense(nearhop.load(tmp_path, undirected=False)), A)
    both = (A + A.T) * (1 - np.eye(4))
    np.testing.assert_array_equal(dense(nearhop.load(tmp_path)), both)
    np.testing.assert_array_equal(dense(nearhop.load(tmp_path, weight=False)), both > 0)


def test_a_symmetric_pattern_from_windows(tmp_path, refused):
    text = f"\ufeff{BANNER} pattern symmetric\r\n% a, b\r\n3 3 2\r\n2 1\r\n3 2\r\n\r\n"
    (file := tmp_path / "g.mtx.gz").write_bytes(gzip.compress(text.encode()))
    graph = nearhop.load(file, undirected=False)
    assert dense(graph).tolist() == [[0, 1, 0], [1, 0, 1], [0, 1, 0]]
    assert (graph.node_ids.tolist(), graph.weights) == ([1, 2, 3], None)
    file.write_bytes(file.read_bytes()[:-20])
    refused("g.mtx.gz.*[Tt]runcated", nearhop.load, file)


@pytest.mark.parametrize(
    "text, message",
    [
        ("real general\n2 3 1\n1 2 1", "give a square one"),
        ("real general\n2 2 2\n1 2 1", "not valid"),
        ("real general\n2 2 1\n1 3 1", "not valid"),
        ("real general\n2 2 1\n1 2 1,5", "line 3 has a comma"),
        ("real general\n2 2 1\n1 2 nan", "nan"),
        ("complex general\n2 2 1\n1 2 1 1", "data.weight=false"),
    ],
)
def test_bad_matrix_market(tmp_path, refused, text, message):
    (tmp_path / "g.mtx").write_text(f"{BANNER} {text}\n")
    refused(f"g.mtx.*{message}", nearhop.load, tmp_path / "g.mtx")


@pytest.mark.parametrize("features", [csr_parts("attr", X), {"attr_matrix": X}])
def test_gnn_benchmark(tmp_path, features):
    names = {"node_names": list("pqrs"), "class_names": ["no", "yes"], "metadata": {"pickled": 1}}
    np.savez(tmp_path / "g.npz", **csr_parts("adj", A), **features, labels=[1, 0, 0, 1], **names)
    graph = nearhop.load(tmp_path, undirected=False)
    np.testing.assert_array_equal(dense(graph), A)
    np.testing.assert_array_equal(graph.x, X, strict=True)
    assert (graph.y.tolist(), graph.classes) == ([1, 0, 0, 1], ("no", "yes"))
    assert graph.node_ids.tolist() == list("pqrs")


def test_a_damaged_sparse_matrix(tmp_path, refused):
    np.savez(tmp_path / "g.npz", **csr_parts("adj", A) | {"adj_indices": [1, 2, 0, 99]})
    refused("is damaged", nearhop.load, tmp_path)
    np.savez(tmp_path / "g.npz", adj_indptr=[0, 1])
    refused("has no array adj_", nearhop.load, tmp_path)


def test_the_heterophilous_suite(tmp_path, refused):
    part = np.array([[0, 0, 1, 2], [2, 1, 0, 0]])
    masks = {f"{name}_masks": part == i for i, name in enumerate(("train", "val", "test"))}
    arrays = {"edges": [[0, 3], [1, 2]], "node_features": X, "node_labels": [0, 1, 1, 0]}
    np.savez(tmp_path / "g.npz", **arrays, **masks)
    for split, row in ((None, 0), (1, 1)):
        graph = nearhop.load(tmp_path, split=split)
        np.testing.assert_array_equal(dense(graph), np.eye(4)[::-1])
        np.testing.assert_array_equal(graph.x, X)
        np.testing.assert_array_equal(graph.val_mask + 2 * graph.test_mask, part[row])
    refused("choose one from 0 to 1", nearhop.load, tmp_path, split=2)

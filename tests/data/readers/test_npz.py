import os
import zipfile
from dataclasses import replace

import numpy as np
import pytest

import nearhop
from nearhop.data.store import prepare, scattering


@pytest.fixture(params=["whole", "streamed"])
def read(request, tmp_path, monkeypatch):
    """Both ways of reading an archive must accept and refuse the same things."""
    if request.param == "whole":
        return nearhop.load
    monkeypatch.setattr(scattering, "BUFFER_BYTES", 2000)
    return lambda path: prepare(path, tmp_path / "store", overwrite=True).graph()


@pytest.mark.parametrize("saver", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("order", "CF")
def test_arrays_are_taken_as_given(read, random_graph, save_npz, assert_same_graph, saver, order):
    graph = random_graph()
    path = save_npz(
        graph,
        saver,
        edge_index=np.array([graph.senders, graph.receivers], ">i8", order=order),
        x=np.array(graph.x, np.float64, order=order),
        y=graph.y.astype(np.int64)[:, None],
        train_mask=graph.train_mask.astype(np.uint8),
        names=np.array([{}]),
    )
    notes = (
        "Read g.npz, taking its edges as given.",
        "Ignored the arrays names.",
        "Converted x from float64 to float32.",
    )
    assert_same_graph(read(path), replace(graph, notes=notes))


def test_a_row_for_each_edge_and_a_column_mask(read, random_graph, save_npz, assert_same_graph):
    graph = random_graph()
    pairs = np.stack([graph.senders, graph.receivers], axis=1)
    found = read(save_npz(graph, edge_index=pairs, train_mask=graph.train_mask[:, None]))
    assert "each row of edge_index" in found.notes[1]
    assert_same_graph(found, replace(graph, notes=found.notes))


@pytest.mark.parametrize(
    ("arrays", "nodes"),
    [
        ({"edge_index": [[0, 7], [1, 1]]}, 8),
        ({"edge_index": [[0], [1]], "num_nodes": 5}, 5),
        ({"edge_index": np.empty((2, 0)), "x": np.ones(3)}, 3),
        ({"edge_index": np.empty((2, 0), int)}, 0),
    ],
)
def test_only_the_edges_are_required(read, tmp_path, arrays, nodes):
    np.savez(tmp_path / "g.npz", **arrays)
    graph = read(str(tmp_path / "g.npz"))
    assert (graph.num_nodes, graph.y, graph.train_mask) == (nodes, None, None)


def with_value(shape, at, value):
    array = np.zeros(shape, type(value))
    array[at] = value
    return array


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"edge_index": with_value((2, 700), (1, 650), 50)}, "edge 650 names receiver 50"),
        ({"edge_index": with_value((2, 700), (0, 650), -1)}, "edge 650 names sender -1"),
        ({"edge_index": with_value((2, 700), (0, 3), 2**32)}, "edge 3 names sender 4294967296"),
        ({"edge_index": np.zeros((2, 700))}, "convert the node ids to integers"),
        ({"edge_index": np.zeros((700, 3), int)}, r"shape \(2, edges\)"),
        ({"edge_index": None}, "no edge_index, only edge_weight"),
        ({"x": with_value((50, 2), (41, 1), np.nan)}, "x is nan at node 41, column 1"),
        ({"x": with_value((50, 2), (41, 1), 1e300)}, "x is inf at node 41"),
        ({"x": np.array([None] * 50)}, "x.npy has type object"),
        ({"edge_weight": with_value(700, 699, np.inf)}, "weights is inf at edge 699"),
        ({"edge_attr": np.zeros((3, 2))}, "needs 700 rows"),
        ({"y": np.zeros(49, int)}, "needs 50 rows"),
        ({"y": with_value(50, 44, 2**40)}, "y is 1099511627776 at node 44"),
        ({"val_mask": np.arange(50)}, "val_mask is 2 at node 2"),
        ({"val_mask": np.zeros((50, 10), bool)}, "make it a vector"),
        ({"num_nodes": 2**40}, "there are 1099511627776 nodes"),
    ],
)
def test_bad_arrays_are_refused(read, random_graph, save_npz, refused, changes, message):
    refused(f"g.npz.*{message}", read, save_npz(random_graph(), **changes))


@pytest.mark.parametrize("saver", [np.savez, np.savez_compressed])
def test_a_damaged_archive_is_refused(read, random_graph, save_npz, refused, saver):
    path = save_npz(random_graph(), saver)
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    refused("g.npz is truncated or damaged", read, path)
    for size in (len(data) - 10, 100, 0):
        os.truncate(path, size)
        refused("g.npz is truncated or damaged", read, path)


def test_an_absurd_header_allocates_nothing(read, tmp_path, refused):
    header = {"descr": "<i8", "fortran_order": False, "shape": (2, 10**13)}
    with zipfile.ZipFile(tmp_path / "g.npz", "w") as zip, zip.open("edge_index.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, header)
    refused("claims shape", read, tmp_path / "g.npz")

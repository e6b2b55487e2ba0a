import os
import pickle
from pathlib import Path

import numpy as np
import pytest

import nearhop
from nearhop.data.readers.planetoid import PARTS


def test_rows_follow_the_test_index_and_gaps_are_unlabelled(planetoid_folder):
    graph = nearhop.load(planetoid_folder)
    assert graph.x.tolist() == [[0, 1], [1, 1], [2, 1], [3, 1], [4, 1], [0, 0], [6, 1]]
    assert graph.y.tolist() == [0, 1, 0, 1, 0, -1, 0]
    masks = graph.train_mask, graph.val_mask, graph.test_mask
    assert [np.flatnonzero(mask).tolist() for mask in masks] == [[0, 1], [2, 3], [4, 6]]
    assert graph.senders.tolist() == [0, 1, 2, 3, 4, 6]
    assert graph.receivers.tolist() == [1, 0, 6, 4, 3, 2]
    assert "undirected" in " ".join(graph.notes)


@pytest.mark.parametrize("text", ["\ufeff6\r\n4\r\n", "6\r4", "\n 6\t\n\n4 \n\n"])
def test_the_index_may_be_saved_by_any_editor(planetoid_folder, text):
    (planetoid_folder / "ind.tiny.test.index").write_bytes(text.encode())
    assert nearhop.load(planetoid_folder).x[:, 0].tolist() == [0, 1, 2, 3, 4, 0, 6]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("6\n", "lists 1 nodes, but there are 2"),
        ("6\n7\n", "line 2: '7' is not a test node"),
        ("6\n1\n", "line 2: '1' is not a test node"),
        ("id\n6\n4\n", "line 1: 'id'"),
        ("6\n6\n", "line 2: 6 is also on line 1"),
    ],
)
def test_a_bad_index_is_refused(planetoid_folder, refused, text, message):
    (planetoid_folder / "ind.tiny.test.index").write_text(text)
    refused(message, nearhop.load, planetoid_folder)


@pytest.mark.parametrize("part", PARTS)
def test_a_truncated_or_missing_file_is_named(planetoid_folder, refused, part):
    file = planetoid_folder / f"ind.tiny.{part}"
    for size in (file.stat().st_size // 2, 0):
        os.truncate(file, size)
        refused(rf"{file.name} .*truncated", nearhop.load, planetoid_folder)
    file.unlink()
    refused(f"lacks {file.name};", nearhop.load, planetoid_folder)


@pytest.mark.parametrize(
    ("part", "value", "message"),
    [
        ("graph", {0: [9]}, "edge 0 names receiver 9"),
        ("graph", [1, 2], "does not map node ids"),
        ("tx", np.zeros((2, 3)), r"tx has shape \(2, 3\)"),
        ("tx", np.full((2, 2), np.nan), "x is nan at node 4"),
        ("ty", {}, "does not hold a matrix"),
        ("ty", np.array([[None]]), "not numbers"),
    ],
)
def test_wrong_contents_are_refused(planetoid_folder, refused, part, value, message):
    (planetoid_folder / f"ind.tiny.{part}").write_bytes(pickle.dumps(value, protocol=4))
    refused(message, nearhop.load, planetoid_folder)


def test_a_pickle_cannot_run_code(planetoid_folder, refused, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (planetoid_folder / "ind.tiny.graph").write_bytes(pickle.dumps(MakesFolder()))
    refused("mkdir', which could run code", nearhop.load, planetoid_folder)
    assert not (tmp_path / "made").exists()


@pytest.mark.filterwarnings("ignore")  # The plain unpickler meets deprecated names.
@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("cora", (2708, 10556, 1433, 7, 140, 500, 1000, 0, 0)),
        ("citeseer", (3327, 9104, 3703, 6, 120, 500, 1000, 48, 15)),
        ("pubmed", (19717, 88648, 500, 3, 60, 500, 1000, 0, 0)),
    ],
)
def test_published_sets(name, counts):
    folder = Path(os.environ.get("NEARHOP_DATA", ""), name)
    if not (os.environ.get("NEARHOP_DATA") and folder.is_dir()):
        pytest.skip(f"NEARHOP_DATA does not name a folder that holds {name}")
    g = nearhop.load(name)
    masks = [mask.sum() for mask in (g.train_mask, g.val_mask, g.test_mask)]
    isolated, unlabelled = g.num_nodes - len(set(g.receivers)), (g.y < 0).sum()
    sizes = g.num_nodes, g.num_edges, g.x.shape[1], g.num_classes
    assert (*sizes, *masks, isolated, unlabelled) == counts

    test = np.loadtxt(folder / f"ind.{name}.test.index", int)
    tx, ty = (
        pickle.loads((folder / f"ind.{name}.{part}").read_bytes(), encoding="latin1")
        for part in ("tx", "ty")
    )
    np.testing.assert_array_equal(g.x[test], tx.toarray())
    np.testing.assert_array_equal(g.y[test], ty.argmax(1))

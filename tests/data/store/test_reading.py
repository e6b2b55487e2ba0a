import json
import os
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

import nearhop
from nearhop.data.store import open_store, prepare
from nearhop.data.store.manifest import FILES, MANIFEST


def flip(file, at):
    data = bytearray(file.read_bytes())
    data[at] ^= 1
    file.write_bytes(data)


@pytest.fixture
def large(random_graph, tmp_path):
    """A store whose edge arrays span several checksum blocks."""
    return prepare(random_graph(500, 60_000), tmp_path / "store")


@pytest.mark.parametrize(("start", "stop"), [(0, None), (0, 1), (7, 7), (240, 333), (490, 999)])
def test_ranges_are_slices_of_the_plain_files(large, start, stop):
    plain = {file.stem: np.load(file) for file in large.path.glob("*.npy")}
    np.testing.assert_array_equal(large.read("x", start, stop), plain["x"][start:stop], strict=True)
    offsets = plain["offsets"][start : None if stop is None else stop + 1]
    edges = large.read_edges(start, stop)
    assert edges.first_slot == offsets[0]
    np.testing.assert_array_equal(edges.offsets, offsets - offsets[0])
    for name in ("senders", "weights", "edges"):
        np.testing.assert_array_equal(getattr(edges, name), plain[name][offsets[0] : offsets[-1]])


def test_absent_arrays(large, refused):
    assert (large.shape("x"), large.shape("node_ids"), large.node_ids) == ((500, 5), None, None)
    refused("has no node_ids", large.read, "node_ids")
    refused("no store at", open_store, large.path.parent)


def test_blocks_are_verified_as_they_are_read(large, refused):
    flip(large.path / "senders.npy", -1)
    store = open_store(large.path)
    store.read_edges(0, 10)
    message = "senders.npy fails its checksum in the block at byte 196,608"
    refused(message, store.read_edges, 490, 500)
    refused(message, getattr, store, "senders")
    os.truncate(large.path / "x.npy", 200)
    refused("x.npy is truncated", store.read, "x")


@pytest.mark.parametrize("name", sorted(FILES))
def test_damage_to_any_file_is_named(random_graph, tmp_path, refused, name):
    graph = replace(random_graph(), node_ids=np.arange(50) + 7)
    file = prepare(graph, tmp_path, reorder=True).path / name
    sound = file.read_bytes()
    for at in (30, len(sound) // 2, -3):
        flip(file, at)
        refused(f"damaged: {name}", lambda: open_store(tmp_path).verify())
        refused(f"damaged: {name}", nearhop.load, tmp_path)
        file.write_bytes(sound)
    os.truncate(file, len(sound) - 1)
    refused(f"damaged: {name}", open_store, tmp_path)
    file.unlink()
    refused(f"damaged: {name} is missing", nearhop.load, tmp_path)


def test_an_edited_or_newer_manifest_is_refused(large, refused):
    fields = json.loads((large.path / MANIFEST).read_text())
    (large.path / MANIFEST).write_text(json.dumps(fields | {"num_nodes": 499}))
    refused("fails its checksum", open_store, large.path)
    (large.path / MANIFEST).write_text(json.dumps({"version": 3}))
    refused("format version 3.*upgrade nearhop", nearhop.load, large.path)


def test_a_version_2_store_still_opens():
    path = Path(__file__).with_name("version-2")
    graph = nearhop.load(path)
    assert (graph.senders.tolist(), graph.receivers.tolist()) == ([2, 1, 0, 3], [0, 3, 2, 1])
    assert graph.x.tolist() == [[0, 1], [2, 3], [4, 5], [6, 7]]
    assert (graph.y.tolist(), graph.classes) == ([0, 1, 0, -1], ("no", "yes"))
    assert graph.train_mask.tolist() == [True, True, False, False]
    assert (graph.node_ids.tolist(), graph.columns) == (["007", "NA", "é", "7"], ("age", "height"))
    assert open_store(path).owners(2, "rows").tolist() == [0, 0, 1, 1]


def test_a_version_1_store_still_opens():
    path = Path(__file__).with_name("version-1")
    graph = nearhop.load(path)
    assert graph.senders.tolist() == [2, 1, 0, 3, 2, 0]
    assert graph.receivers.tolist() == [0, 3, 2, 1, 2, 2]
    assert graph.weights.tolist() == [1, 2, 3, 4, 5, 6]
    assert graph.x.tolist() == [[0, 1], [2, 3], [4, 5], [6, 7]]
    assert graph.y.tolist() == [0, 1, 0, -1]
    store = open_store(path)
    rows = np.argsort(store.node_ids)
    assert store.self_loops[rows].tolist() == [0, 0, 1, 0]
    assert store.in_weight[rows].tolist() == [1, 4, 14, 2]
    assert store.loop_weight[rows].tolist() == [0, 0, 5, 0]


@pytest.mark.parametrize("rows", [[], [0], [3, 4, 250, 499], [499, 7, 250, 7], range(500)])
def test_chosen_rows_are_those_of_the_plain_files(large, rows, monkeypatch):
    monkeypatch.setattr("nearhop.data.store.reading._PIECE_BYTES", 5000)
    plain, rows = {f.stem: np.load(f) for f in large.path.glob("*.npy")}, np.array(rows, int)
    np.testing.assert_array_equal(large.take("x", rows), plain["x"][rows], strict=True)
    edges = large.take_edges(rows)
    slots = [list(range(*plain["offsets"][row : row + 2])) for row in rows]
    assert [edges.slots[a:b].tolist() for a, b in pairwise(edges.offsets)] == slots
    for name in ("senders", "weights", "edges"):
        np.testing.assert_array_equal(getattr(edges, name), plain[name][edges.slots], strict=True)


def test_taking_rows_reads_only_their_blocks(large, refused):
    flip(large.path / "senders.npy", 100_000)
    large.take("senders", [0, 16_000, 33_000, 59_999])
    refused("block at byte 65,536", large.take, "senders", [0, 17_000])
    for outside in (-1, 500):
        refused("x has 500 rows", large.take, "x", [3, outside])

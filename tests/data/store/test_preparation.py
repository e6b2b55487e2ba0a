import os
import resource
import signal
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import jax.numpy as jnp
import numpy as np
import pytest

import nearhop
from nearhop.data.store import open_store, prepare, scattering, writing
from nearhop.graph.graph import Graph
from nearhop.pool.partition import Partition


@pytest.fixture
def out(tmp_path):
    return tmp_path / "stores/graph"


@pytest.mark.parametrize("reorder", [False, True])
@pytest.mark.parametrize("buffer", [1500, 1 << 20])  # The hub spans a dozen of the small buckets.
@pytest.mark.parametrize(("nodes", "edges"), [(50, 700), (300, 64), (1, 3), (4, 0), (0, 0)])
def test_the_layout_and_the_way_back(
    random_graph, assert_same_graph, out, monkeypatch, nodes, edges, buffer, reorder
):
    monkeypatch.setattr(scattering, "BUFFER_BYTES", buffer)
    graph = random_graph(nodes, edges)
    store = prepare(graph, out, reorder=reorder)
    assert_same_graph(nearhop.load(out), graph)

    assert (store.num_nodes, store.num_edges) == (nodes, edges)
    assert (store.node_ids is not None) == reorder
    ids = store.node_ids if reorder else np.arange(nodes)
    np.testing.assert_array_equal(store.x, graph.x[ids])
    for row, node in enumerate(ids):
        slots = slice(*store.offsets[row : row + 2])
        incoming = np.flatnonzero(graph.receivers == node)
        loops = incoming[graph.senders[incoming] == node]
        assert store.edge_ids[slots].tolist() == incoming.tolist()
        assert ids[store.senders[slots]].tolist() == graph.senders[incoming].tolist()
        assert store.edges[slots].tolist() == graph.edges[incoming].tolist()
        assert store.self_loops[row] == len(loops)
        assert store.in_weight[row] == pytest.approx(graph.weights[incoming].sum(), 1e-5)
        assert store.loop_weight[row] == pytest.approx(graph.weights[loops].sum(), 1e-5)


def test_reordering_brings_neighbours_together(out, assert_same_graph):
    store, graph = prepare("demo", out, reorder=True), nearhop.load("demo")
    assert_same_graph(nearhop.load(out), graph)
    rows = np.repeat(np.arange(store.num_nodes), np.diff(store.offsets))
    before = np.median(abs(graph.senders - graph.receivers))
    assert np.median(abs(store.senders - rows)) < before / 4


def test_offsets_widen_when_the_edges_need_it(random_graph, out, monkeypatch, assert_same_graph):
    monkeypatch.setattr(writing, "LARGEST_INT32", 700)
    for edges, dtype in ((700, np.int32), (701, np.int64)):
        store = prepare(random_graph(edges=edges), out, overwrite=True)
        assert store.offsets.dtype == store.edge_ids.dtype == dtype
        assert store.senders.dtype == np.int32
        assert_same_graph(nearhop.load(out), random_graph(edges=edges))


def test_a_store_can_be_prepared_over_itself(random_graph, out, assert_same_graph):
    prepare(random_graph(), out)
    assert prepare(out, out, reorder=True, overwrite=True).node_ids is not None
    assert_same_graph(nearhop.load(out), random_graph())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x": {"a": np.ones(50)}}, "x is not one array"),
        ({"x": np.ones(50, jnp.bfloat16)}, "bfloat16"),
        ({"n_node": np.array([20, 30])}, "one graph"),
        ({"receivers": np.zeros(3, int)}, "needs 700 rows"),
        ({"num_nodes": 51}, "needs 51 rows"),
        ({"weights": np.full(700, np.nan)}, "weights is nan at edge 0"),
    ],
)
def test_what_a_store_cannot_hold_is_refused(random_graph, out, refused, changes, message):
    refused(message, prepare, replace(random_graph(), **changes), out)
    assert os.listdir(out.parent) == []


def test_only_a_store_is_replaced_and_only_when_asked(random_graph, out, refused):
    out.mkdir(parents=True)
    (out / "x.npy").write_text("mine")
    refused("is not a store", prepare, "demo", out, overwrite=True)
    refused("is not a folder", prepare, "demo", out / "x.npy", overwrite=True)
    (out / "x.npy").unlink()
    prepare(random_graph(), out)
    refused("set overwrite=true", prepare, "demo", out)
    (out / "thesis.tex").write_text("mine")
    refused("also holds thesis.tex", prepare, "demo", out, overwrite=True)
    (out / "thesis.tex").unlink()
    (out / "nearhop-store.json").write_text("damaged")
    assert prepare(Graph(jnp.array([0]), jnp.array([1]), 2), out, overwrite=True).x is None


def test_a_full_disk_keeps_the_earlier_store(
    random_graph, out, refused, monkeypatch, assert_same_graph
):
    prepare(random_graph(), out)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000_000, limits[1]))
    try:
        wide = replace(random_graph(), x=np.zeros((50, 100_000), np.float32))
        refused("cannot write .*too large", prepare, wide, out, overwrite=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    monkeypatch.setattr(writing.shutil, "disk_usage", lambda path: SimpleNamespace(free=10**6))
    refused("needs 20.0 MB of disk space, and 1.0 MB", prepare, wide, out, overwrite=True)
    assert_same_graph(nearhop.load(out), random_graph())
    assert os.listdir(out.parent) == [out.name]


KILLED = """
import os, signal, sys
from nearhop.data.store import prepare, writing

writing.write_manifest = lambda *arguments: os.kill(os.getpid(), signal.SIGKILL)
prepare("demo", sys.argv[1], overwrite=True)
"""


def test_a_kill_keeps_the_earlier_store(random_graph, out, assert_same_graph):
    prepare(random_graph(), out)
    assert subprocess.run([sys.executable, "-c", KILLED, out]).returncode == -signal.SIGKILL
    assert_same_graph(nearhop.load(out), random_graph())
    assert len(os.listdir(out.parent)) == 2
    prepare("demo", out, overwrite=True)
    assert os.listdir(out.parent) == [out.name]


MEASURED = """
import re, sys
from nearhop.data.store import prepare, scattering

def peak():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])

scattering.BUFFER_BYTES = 1 << 22
prepare("demo", sys.argv[2])
before = peak()
store = prepare(sys.argv[1], sys.argv[2], overwrite=True)
edges = sum(len(store.read_edges(row, row + 10).senders) for row in range(0, 1000, 10))
print(edges, peak() - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_edges_stream_through_memory(tmp_path, out):
    edges = 12_000_000
    edge_index = np.random.default_rng(0).integers(1000, size=(2, edges), dtype=np.int32)
    np.savez(tmp_path / "g.npz", edge_index=edge_index)
    printed = subprocess.check_output([sys.executable, "-c", MEASURED, tmp_path / "g.npz", out])
    read, growth = map(int, printed.split())
    assert read == open_store(out).num_edges == edges
    assert growth < 2 * edges  # Half of what the senders alone would take.


@pytest.mark.parametrize(
    ("method", "devices", "reorder"), [("metis", 3, True), ("rows", 60, False), ("hash", 2, False)]
)
def test_a_stored_partition_has_each_device_s_rows_together(
    random_graph, assert_same_graph, out, tmp_path, method, devices, reorder
):
    graph, partition = random_graph(), Partition(devices, method)
    store, plain = (
        prepare(graph, out, reorder=reorder, partition=partition),
        prepare(graph, tmp_path / "plain"),
    )
    assert_same_graph(nearhop.load(out), graph)
    owners = store.owners(devices, method)
    assert (np.diff(owners) >= 0).all()
    assert (
        owners.tolist() == partition.owners(plain.offsets, plain.senders)[store.node_ids].tolist()
    )
    assert store.owners(devices + 1, method) is None
    assert store.owners(devices, "hash" if method == "rows" else "rows") is None
    assert plain.owners(devices, method) is None


@pytest.mark.parametrize(
    "ids",
    [np.array([2**62, -1, 5]), np.array(["007", 'a"\n\0', "é"], object)],
    ids=["whole", "text"],
)
def test_the_user_s_names_are_kept(random_graph, assert_same_graph, out, ids):
    names = {"node_ids": ids, "classes": ("a", "b", "ç", "d"), "columns": tuple("vwxyz")}
    graph = replace(random_graph(3, 9), **names)
    assert_same_graph(prepare(graph, out, reorder=True).graph(), graph)

import numpy as np
import pytest

from nearhop.data.demo import demo_graph
from nearhop.errors import NearhopError
from nearhop.pool import partition as partitions
from nearhop.pool.partition import partition
from nearhop.pool.settings import PARTITIONS


def compressed(senders, receivers, nodes):
    order = np.argsort(receivers, kind="stable")
    return np.searchsorted(receivers[order], np.arange(nodes + 1)), senders[order].astype(np.int32)


def busiest(owners, work, devices):
    loads = np.bincount(owners, work, devices)
    return loads.max() / loads.mean()


@pytest.fixture(scope="module")
def skewed():
    """Shuffled communities of 100 nodes. A quarter of them have ten times the others' edges."""
    rng = np.random.default_rng(0)
    home = np.repeat(np.arange(48), np.where(np.arange(48) < 12, 4000, 400))
    senders, receivers = 100 * home + rng.integers(100, size=(2, len(home)))
    senders[::50] = rng.integers(4800, size=len(senders[::50]))
    ids = rng.permutation(4800)
    return compressed(ids[senders], ids[receivers], 4800)


@pytest.mark.parametrize("by_community", [False, True])
@pytest.mark.parametrize("devices", [2, 3, 8])
def test_metis_evens_out_edges_and_rows_and_cuts_little(skewed, monkeypatch, devices, by_community):
    monkeypatch.setattr(partitions, "worth_ordering", lambda *_: by_community)
    monkeypatch.setattr(partitions, "_COARSE_ROWS", 1)
    (offsets, senders), owners = skewed, partition(*skewed, devices)
    assert busiest(owners, np.diff(offsets), devices) <= 1.1
    assert busiest(owners, None, devices) <= 1.25
    assert np.mean(owners[senders] != np.repeat(owners, np.diff(offsets))) < 0.25
    np.testing.assert_array_equal(partition(*skewed, devices), owners, strict=True)


@pytest.mark.parametrize("method", ["metis", "rows"])
def test_only_the_given_work_is_balanced(method):
    graph = demo_graph()
    rows = compressed(graph.senders, graph.receivers, graph.num_nodes)
    work = (graph.y == 0) & (np.arange(graph.num_nodes) % 3 == 0)
    assert busiest(partition(*rows, 4, method, work), work, 4) <= 1.1


def test_rows_are_contiguous_ranges_of_equal_edge_count():
    offsets = np.cumsum([0, 6, 1, 2, 3, 0, 2, 2, 2])
    assert partition(offsets, np.zeros(18, np.int32), 3, "rows").tolist() == [
        0,
        1,
        1,
        1,
        2,
        2,
        2,
        2,
    ]


def test_hash_follows_no_pattern_in_the_ids():
    owners = partition(np.zeros(8001, int), np.zeros(0, np.int32), 8, "hash")
    assert busiest(owners, None, 8) < 1.1
    assert busiest(owners[::8], None, 8) < 1.3
    assert np.mean(owners[1:] == owners[:-1]) == pytest.approx(1 / 8, abs=0.02)


@pytest.mark.parametrize("method", PARTITIONS)
@pytest.mark.parametrize(("nodes", "edges"), [(0, 0), (1, 2), (3, 5), (70, 0), (70, 30), (99, 900)])
def test_awkward_graphs_are_partitioned_in_silence(capfd, method, nodes, edges):
    senders, receivers = np.random.default_rng(0).integers(max(nodes, 1), size=(2, edges))
    receivers[: edges // 2] = 0
    rows = compressed(senders, receivers, nodes)
    kept = [array.copy() for array in rows]
    for devices in (1, 2, 3, 8):
        for work in (None, np.zeros(nodes), np.arange(nodes) == 1, np.arange(nodes) < 5):
            owners = partition(*rows, devices, method, work)
            assert (owners.shape, owners.dtype) == ((nodes,), np.int32)
            assert set(owners) <= set(range(devices))
    np.testing.assert_equal(list(rows), kept)
    assert capfd.readouterr() == ("", "")


def test_bad_settings_are_named():
    with pytest.raises(NearhopError, match=r"pool\.partition is 'best'"):
        partitions.Partition(2, "best")
    with pytest.raises(NearhopError, match=r"pool\.devices is 0"):
        partition(np.zeros(1, int), np.zeros(0, int), 0)

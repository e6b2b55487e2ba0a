"""A pool agrees with one device."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from grids import grid
from paths.own_models import EdgeState, Faulty, NoHops
from paths.tangle import assert_agree, tangle
from pool.one_step import MODELS, built_in, one_step

import nearhop
from nearhop import Pool, nn
from nearhop.data.store import open_store, prepare
from nearhop.pool.settings import EXCHANGES, PARTITIONS

GRAPH = tangle(np.arange(0, 150, 10))
NORMS = {nn.SAGE: "batch", nn.GIN: "layer"}
PRUNINGS = ("none", "both", "auto", "backward")


@cache
def alone(model, graph=GRAPH, **options):
    return one_step(model, graph, prune="none", kernel="xla", **options)[0]


# Each model meets every exchange, number of devices and partition, and each pruning that it allows.
@pytest.mark.parametrize(("m", "e"), grid(range(len(MODELS)), range(len(EXCHANGES))))
def test_each_model_agrees(m, e):
    model = built_in(MODELS[m], norm=NORMS.get(MODELS[m], "none"), input_dropout=0.2 * (m % 2))
    prune = ("none", "auto")[e % 2] if model.couples_rows else PRUNINGS[(e + m + m // 4) % 4]
    pool = Pool((2, 3, 4, 8)[(m + e) % 4], PARTITIONS[(m + e) % 3], EXCHANGES[e])
    kernel = "xla" if (m + e) % 5 == 0 else "jit"
    found, trainer = one_step(model, GRAPH, pool=pool, prune=prune, kernel=kernel)
    assert_agree(found, alone(model))
    assert trainer.kernels == {kernel} and trainer.measured()["exchanged_bytes_per_epoch"] > 0


@pytest.mark.parametrize("exchange", ["auto", "p3"])
def test_devices_with_no_node_no_edge_or_no_training_node(exchange):
    ids = np.arange(6)
    graph = nearhop.Graph([0, 1, 2, 2], [1, 2, 1, 3], 6, GRAPH.x[:6], ids % 3, ids == 1, ids == 3)
    model = built_in(nn.GAT if exchange == "auto" else nn.GCN, norm="batch")
    found, trainer = one_step(model, graph, pool=Pool(8, "hash", exchange), prune="none")
    assert_agree(found, alone(model, graph))
    assert 0 in trainer.measured()["nodes_per_device"]


@pytest.mark.filterwarnings("error:nearhop runs this message on XLA")
def test_a_model_of_the_users_carries_edge_state():
    found, trainer = one_step(EdgeState(), GRAPH, pool=Pool(3, "hash", "push"))
    assert_agree(found, alone(EdgeState()))
    assert trainer.prune == "both"


def test_a_model_that_is_exact_only_unpruned_runs_so():
    found, trainer = one_step(Faulty("reverse"), GRAPH, pool=Pool(2))
    assert_agree(found, alone(Faulty("reverse")))
    assert trainer.prune == "none" and "runs unpruned" in trainer.notes[0]


@pytest.mark.parametrize("fault", ["flax dropout", "plain mean", "whole table"])
def test_a_model_that_would_be_wrong_is_refused(fault):
    with pytest.raises(nearhop.NearhopError, match="a pool cannot run this model"):
        nearhop.fit(Faulty(fault), GRAPH, pool=Pool(2), prune="none", kernel="xla")


def test_links_agree():
    model, graph = built_in(nn.SAGE), replace(GRAPH, edges=None, weights=None)
    found, _ = one_step(model, graph, task="link", pool=Pool(3))
    assert_agree(found, alone(model, graph, task="link"))


def test_a_reordered_store_agrees(tmp_path):
    from nearhop.pool.partition import Partition

    prepare(GRAPH, tmp_path / "store", partition=Partition(3))
    model = built_in(nn.GCN)
    assert_agree(one_step(model, open_store(tmp_path / "store"), pool=Pool(3))[0], alone(model))


def test_gcn_has_the_same_losses_over_epochs():
    one, four = (nearhop.fit(nn.GCN(3), GRAPH, epochs=20, pool=Pool(n)) for n in (1, 4))
    np.testing.assert_allclose(four.losses, one.losses, rtol=1e-4)
    assert (four.val_metric, four.best_epoch) == (one.val_metric, one.best_epoch)


class Silent(NoHops):
    couples_rows = None


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (Silent(), {}, "declares `hops` and `couples_rows`"),
        (nn.GCN(3), {"paths": "on_the_fly"}, "use paths=prepared"),
        (nn.GCN(3), {"pool": Pool(64)}, "needs 64 cpu devices"),
        (nn.GCN(3), {"features": "host"}, "features=host does not apply"),
        (NoHops(), {"pool": Pool(2, exchange="p3"), "prune": "none"}, "p3 splits"),
    ],
)
def test_what_cannot_be_honoured_is_refused(model, options, message):
    with pytest.raises(nearhop.NearhopError, match=message):
        nearhop.fit(model, GRAPH, **{"pool": Pool(2)} | options)

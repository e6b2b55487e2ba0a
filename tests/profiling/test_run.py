"""Profiles of the programs that `fit` runs, in each way of training."""

from dataclasses import replace

import numpy as np
import pytest
from manual import blocks, run

import nearhop
from nearhop.profiling import profile
from nearhop.sampling.settings import Neighbors

NODES, FEATURES, HIDDEN, CLASSES = 120, 10, 8, 3
MODEL = nearhop.nn.GCN(CLASSES, hidden=HIDDEN, input_dropout=0.5)
LAYERS = {"feature_projection", "neighbour_aggregation", "dispatch"}


@pytest.fixture(scope="module")
def graph():
    rng, lot = np.random.default_rng(0), np.arange(NODES) % 3
    return nearhop.Graph(
        *rng.integers(0, NODES, (2, 600)),
        NODES,
        x=rng.random((NODES, FEATURES), np.float32),
        y=rng.integers(0, CLASSES, NODES),
        train_mask=lot == 0,
        val_mask=lot == 1,
    )


def test_training_has_each_product_and_its_gradients(graph):
    found = profile(MODEL, graph, prune="none", seconds=0)
    assert set(found.stages) == LAYERS | {"node_update", "readout", "loss", "optimizer"}
    # The features need no gradient.
    products = 2 * FEATURES * HIDDEN + 3 * HIDDEN * CLASSES
    assert found.parts["feature_projection", "dense"].flops == 2 * NODES * products
    sweeps = [k for k in found.kernels if k.kind == "topology" and k.name.startswith("ffi_call")]
    assert [kernel.cost.calls for kernel in sweeps] == [1] * 4


def test_inference_has_no_backward_pass(graph):
    found = profile(MODEL, graph, mode="inference", prune="none", seconds=0)
    assert LAYERS <= set(found.stages) <= LAYERS | {"node_update", "readout"}
    assert not any("transpose(" in kernel.scope for kernel in found.kernels)


def test_a_pool_has_an_exchange_and_the_work_of_all_devices(graph):
    found = profile(MODEL, graph, prune="none", pool=nearhop.Pool(devices=2), seconds=0)
    assert set(found.stages) > LAYERS | {"exchange"}
    assert {event.device for event in found.events} == {0, 1}
    assert found.stages["exchange"].bytes > 0
    assert found.classes["dense"].flops >= 2 * NODES * (2 * FEATURES + 3 * CLASSES) * HIDDEN


def test_sampling_shows_on_the_host(graph):
    sampler = Neighbors(fanout=(3, 3), batch=20)
    found = profile(MODEL, graph, sampler=sampler, features="host", seconds=0)
    assert {("subgraph_build", "host"), ("transfer", "host")} < set(found.parts)
    assert max(k.cost.calls for k in found.kernels if k.stage == "optimizer") == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [({"mode": "test"}, "mode"), ({"seconds": -1}, "seconds"), ({"mode": "inference"}, "val_mask")],
)
def test_refusals(graph, options, message):
    with pytest.raises(nearhop.NearhopError, match=message):
        profile(MODEL, replace(graph, val_mask=None), **options)


@pytest.mark.parametrize("code", blocks("profiling"), ids=len)
def test_example(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run(code)

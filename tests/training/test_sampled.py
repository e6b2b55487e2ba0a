"""Sampled training against whole-graph training, and against itself with other costs."""

import re
import signal
import threading
from dataclasses import replace
from functools import cache

import flax.linen as nn
import jax
import numpy as np
import optax
import pytest
from jax.flatten_util import ravel_pytree

import nearhop
from nearhop.cache.memory import Memory
from nearhop.data.store import Store, prepare
from nearhop.nn import GAT, GCN, SAGE
from nearhop.pool.settings import Pool
from nearhop.sampling import Neighbors
from nearhop.sampling.blocks import Features, inputs_of
from nearhop.sampling.capacity import Capacity, needed
from nearhop.sampling.padding import pad
from nearhop.sampling.source import source_of
from nearhop.training import held_out, minibatches
from nearhop.training.batch import node_outputs
from nearhop.training.sampled_step import SampledStep
from nearhop.training.ways import get_ready

NODES, TRAIN = 400, 45
MODEL, SAMPLER = SAGE(3, hidden=8), Neighbors((3, 2), 10)
EVERYTHING = Neighbors((-1, -1), NODES)


def make_graph():
    """Directed and weighted, with hubs, duplicate edges, self loops and isolated nodes."""
    rng = np.random.default_rng(0)
    ends = rng.permutation(NODES)[(rng.random((2, 1200)) ** 2 * NODES).astype(int)]
    ends[1, :20] = ends[0, :20]
    ids, x = rng.permutation(NODES), rng.standard_normal((NODES, 5), np.float32)
    masks = ids < TRAIN, (ids >= 60) & (ids < 90), ids >= 370
    data = rng.random((1200, 2), np.float32), rng.random(1200, np.float32)
    return nearhop.Graph(*ends, NODES, x, x[:, :3].argmax(1), *masks, *data)


GRAPH = make_graph()


class EdgeState(nn.Module):
    """Carries edge features from layer to layer, and has no method `layer`."""

    outputs: int = 3
    hops, couples_rows = 2, False

    @nn.compact
    def __call__(self, x, blocks, *, edges=None, train=False):
        for block in blocks:
            own, edges = block.receiver_rows(x), nn.Dense(5)(edges)
            edges = nearhop.map_edges(block, lambda s, d, e: nn.tanh(s - d + e), x, own, edges)
            x = own + nearhop.propagate(block, lambda s, _, e: s * e, x, None, edges, "mean")
        return nn.Dense(self.outputs)(x)


def flat(tree):
    return np.asarray(ravel_pytree(jax.device_get(tree))[0])


def run(model=MODEL, graph=GRAPH, epochs=1, **options):
    """The trainer, its last state, the losses, and how far plain descent moved the parameters."""
    ready = get_ready(model, graph, **{"optimizer": optax.sgd(0.1), "sampler": SAMPLER} | options)
    state, before, losses = ready.state, flat(ready.state.params), []
    for _ in range(epochs):
        state, loss = ready.trainer.epoch(state)
        losses.append(float(loss))
    return ready.trainer, state, losses, flat(state.params) - before


@cache
def plain():
    return run(epochs=2, cache="none")


def assert_agree(found, expected):
    np.testing.assert_allclose(found[2], expected[2], rtol=1e-4)
    assert np.linalg.norm(found[3] - expected[3]) < 1e-4 * np.linalg.norm(expected[3])


def assert_same_bits(found, expected):
    assert found[2] == expected[2] and (found[3] == expected[3]).all()


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return prepare(GRAPH, tmp_path_factory.mktemp("sampled") / "store", reorder=True)


@pytest.mark.parametrize(
    "model",
    [GCN(3, hidden=8, input_dropout=0.2), GAT(3, hidden=8, attention_dropout=0.3), EdgeState()],
    ids=["gcn", "gat", "edge state"],
)
def test_all_neighbours_agree_with_the_whole_graph(model):
    sampled, whole = run(model, sampler=EVERYTHING), run(model, sampler=None, prune="none")
    assert_agree(sampled, whole)
    assert sampled[0].evaluate(whole[1].variables) == whole[0].evaluate(whole[1].variables)


def test_links_agree_with_the_whole_graph_and_learn_embeddings():
    options = {"task": "link", "graph": replace(GRAPH, x=None), "model": GCN(4, layers=1)}
    sampled = run(sampler=Neighbors([-1], 10**6), **options)
    whole = run(sampler=None, prune="none", **options)
    assert_agree(sampled, whole)
    found, expected = (one[0].evaluate(whole[1].variables) for one in (sampled, whole))
    assert found[:2] == pytest.approx(expected[:2], abs=1e-3)


def test_gcn_keeps_the_whole_graphs_degrees():
    x = np.float32([[1], [2], [4]])
    source = source_of(nearhop.Graph(np.array([0, 1, 1, 2]), np.array([1, 0, 2, 1]), 3, x))
    sample = source.sampler([0], [-1])
    padded, facts = jax.device_put((pad(sample, needed(sample), source), source.facts))
    rows, (block,) = inputs_of(padded, Features(x[sample.nodes], None), facts, "xla")
    params = {"linear": {"kernel": np.float32([[1]])}, "bias": np.float32([0])}
    found = jax.jit(nearhop.nn.GCNConv(1).apply)({"params": params}, rows, block)
    np.testing.assert_allclose(found, [[1.3165]], atol=1e-4)


def test_batch_normalisation_counts_only_the_batchs_own_nodes():
    model = SAGE(3, hidden=8, norm="batch", dropout=0)
    ready = get_ready(model, GRAPH, sampler=Neighbors((-1, -1), 44), optimizer=optax.sgd(0.0))
    conv = jax.device_get(ready.state.params["conv_0"])
    state, _ = ready.trainer.epoch(ready.state)
    sums, degrees = np.zeros((NODES, 5)), np.bincount(GRAPH.receivers, minlength=NODES)
    np.add.at(sums, GRAPH.receivers, GRAPH.x[GRAPH.senders])
    hidden = sums / np.maximum(degrees, 1)[:, None] @ conv["neighbours"]["kernel"]
    hidden += GRAPH.x @ conv["root"]["kernel"] + conv["neighbours"]["bias"]
    mean = 0
    for _, examples in minibatches.rest_of_epoch(TRAIN, 44, 0, 0):
        seeds = np.flatnonzero(GRAPH.train_mask)[examples]
        nodes = np.union1d(seeds, GRAPH.senders[np.isin(GRAPH.receivers, seeds)])
        mean = 0.9 * mean + 0.1 * hidden[nodes].mean(0)
    np.testing.assert_allclose(state.collections["batch_stats"]["norm_0"]["mean"], mean, atol=1e-6)


@pytest.mark.parametrize(
    ("policy", "fraction"),
    [("auto", None), ("degree", 0), ("reachable", 1 / NODES), ("reuse", None), ("hybrid", 0.1)],
)
def test_no_cache_changes_a_bit(policy, fraction):
    cached = run(epochs=2, cache=policy, cache_fraction=fraction)
    assert_same_bits(cached, plain())
    hits = cached[0].measured()["cache_hit_ratio"]
    assert hits == 1 if policy == "auto" else hits == 0 if policy == "degree" else 0 < hits < 1


def test_the_bytes_are_those_of_the_arrays_that_are_copied(monkeypatch):
    ready = get_ready(MODEL, GRAPH, sampler=SAMPLER, cache="hybrid")
    copied, put = [], jax.device_put

    def counted(tree, *args, **options):
        copied.extend(a.nbytes for a in jax.tree.leaves(tree) if a.shape[1:] == (5,))
        return put(tree, *args, **options)

    monkeypatch.setattr(jax, "device_put", counted)
    ready.trainer.epoch(ready.state)
    uncached = plain()[0].measured()
    assert 0 < sum(copied) == ready.trainer.measured()["transferred_bytes_per_epoch"]
    assert sum(copied) < uncached["transferred_bytes_per_epoch"] == 5 * uncached["batch_rows"] * 20


def test_a_store_stays_on_disk_and_gives_the_same_bits(store, monkeypatch):
    read = Store.read

    def guarded(self, name, start=0, stop=None):
        assert name != "x" or stop is not None
        return read(self, name, start, stop)

    monkeypatch.setattr(Store, "read", guarded)
    stored = run(graph=store, epochs=2, cache="hybrid")
    assert stored[0].measured()["features_home"] == "store"
    assert_same_bits(stored, plain())


@pytest.mark.parametrize("memory", [2**19, 2**40], ids=["chunks", "windows"])
def test_evaluation_is_exact_and_compiles_once(store, monkeypatch, memory):
    monkeypatch.setattr(held_out, "device_memory", lambda: Memory(memory, 0))
    monkeypatch.setattr(held_out, "_WINDOW", 1000)
    model, outputs = GCN(3, hidden=8), []
    trainer, state, *_ = run(model, store, features="host", cache="hybrid")
    monkeypatch.setattr(trainer.evaluate, "_predict", lambda x, rows: outputs.append(x[rows]) or 0)
    monkeypatch.setattr(type(trainer.evaluate._setup.task), "score", lambda *_: None)
    trainer.evaluate(state.variables)
    expected = np.asarray(node_outputs(model, state.variables, GRAPH))
    nodes = np.r_[np.flatnonzero(GRAPH.val_mask), np.flatnonzero(GRAPH.test_mask)]
    np.testing.assert_allclose(outputs[0], expected[nodes], atol=1e-5)
    with jax.no_tracing(True):
        for _ in range(3):
            state, _ = trainer.epoch(state)
            trainer.evaluate(state.variables)
    assert not np.allclose(outputs[-1], outputs[0])


def test_a_batch_that_overflows_is_not_cut(monkeypatch):
    monkeypatch.setattr(minibatches, "usual_capacity", lambda *_: Capacity((10, 28, 50), (30, 60)))
    traced, sizes = SampledStep.traced, []
    monkeypatch.setattr(SampledStep, "traced", lambda *given: sizes.append(1) or traced(*given))
    cramped = run(epochs=2, cache="hybrid")
    assert len(sizes) > 1
    assert_agree(cramped, plain())


def test_an_epoch_follows_from_the_state_alone():
    options = {"optimizer": optax.adam(0.01), "cache": "hybrid"}
    trainer, state, *_ = run(**options)
    resumed, _ = get_ready(MODEL, GRAPH, sampler=SAMPLER, **options).trainer.epoch(
        jax.device_put(jax.tree.map(np.array, state))
    )
    assert (flat(resumed.params) == flat(trainer.epoch(state)[0].params)).all()


def test_each_example_counts_once_in_an_epoch():
    epochs = [[*minibatches.rest_of_epoch(9, 4, 0, step)] for step in (0, 3, 4)]
    first, second, rest = (np.concatenate([examples for _, examples in e]) for e in epochs)
    assert sorted(first) == sorted(second) == [*range(9)] and (first != second).any()
    assert [step for step, _ in epochs[1]] == [3, 4, 5] and (rest == second[4:]).all()


@pytest.mark.parametrize(("devices", "policy"), [(2, "none"), (3, "hybrid")])
def test_a_pool_agrees_with_one_device(devices, policy):
    pooled = run(epochs=2, pool=Pool(devices), cache=policy)
    assert_agree(pooled, plain())
    assert pooled[0].evaluate(pooled[1].variables) == plain()[0].evaluate(plain()[1].variables)
    assert pooled[0].measured()["exchanged_bytes_per_epoch"] > 0


def test_nine_seeds_on_four_devices_each_count_once():
    graph = replace(GRAPH, train_mask=GRAPH.train_mask & (GRAPH.train_mask.cumsum() <= 9))
    model, pool = SAGE(3, layers=1), Pool(4, "hash")
    options = {"sampler": Neighbors([-1], 8), "pool": pool, "cache": "reachable"}
    _, state, losses, _ = run(model, graph, optimizer=optax.sgd(0.0), **options)
    outputs = node_outputs(model, jax.device_get(state.variables), graph)
    expected = optax.softmax_cross_entropy_with_integer_labels(outputs, graph.y)[graph.train_mask]
    assert state.step == 2 and losses == pytest.approx([float(expected.mean())], rel=1e-5)


@pytest.fixture
def interruptible():
    """A shell starts a background job with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def interrupt():
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


@pytest.mark.parametrize(
    ("fault", "error"), [(lambda: 1 / 0, ZeroDivisionError), (interrupt, KeyboardInterrupt)]
)
def test_a_fault_in_the_samplers_thread_ends_the_epoch(monkeypatch, interruptible, fault, error):
    trainer, state, *_ = plain()
    draw, steps = minibatches.Minibatches.__call__, []

    def faulty(self, step, examples):
        steps.append(step)
        if len(steps) == 2:
            fault()
        return draw(self, step, examples)

    monkeypatch.setattr(minibatches.Minibatches, "__call__", faulty)
    with pytest.raises(error):
        trainer.epoch(jax.device_put(jax.tree.map(np.array, state)))
    for thread in threading.enumerate():
        if "prefetch" in thread.name and thread.is_alive():
            thread.join(30)  # One that was being started at the interrupt ends by itself.
            assert not thread.is_alive()


@pytest.mark.parametrize(("platform", "kernel"), [("tpu", "auto"), ("cuda", "jit")])
def test_the_step_lowers_for_accelerators(monkeypatch, platform, kernel):
    class LoweredError(Exception):
        pass

    def lower(self, *arguments):
        raise LoweredError(self.traced(*arguments).lower(lowering_platforms=(platform,)).as_text())

    monkeypatch.setattr(SampledStep, "compiled", lower)
    with pytest.raises(LoweredError) as lowered:
        get_ready(MODEL, GRAPH, sampler=SAMPLER, cache="hybrid", kernel=kernel)
    calls = re.findall(r"custom_call @([\w.]+)", str(lowered.value))
    assert all(name.startswith("nearhop_gpu_") for name in calls)
    assert bool(calls) == (platform == "cuda")


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        (MODEL, {"sampler": "neighbor"}, "Neighbors"),
        (MODEL, {"sampler": Neighbors([5])}, "has 2 layers"),
        (MODEL, {"pool": Pool(2, exchange="push")}, "pulls"),
        (SAGE(3, norm="batch"), {"pool": Pool(2)}, "couples_rows"),
    ],
)
def test_what_cannot_be_honoured_is_an_error(model, options, cause):
    with pytest.raises(nearhop.NearhopError, match=cause):
        run(model, **options)

"""Pruned training agrees with `prune="none"`, or else does not happen."""

from functools import cache, partial

import jax
import numpy as np
import optax
import pytest
from grids import grid
from paths.own_models import FAULTS, CoupledSubclass, EdgeState, Faulty, LogWeights, NoHops
from paths.tangle import NODES, TARGETS, assert_agree, kept_by_search, tangle
from pool.one_step import built_in

import nearhop
from nearhop import nn
from nearhop.kernels.sweep import backends_used, sweeps_in
from nearhop.training import fixed
from nearhop.training.batch import apply_model, whole_graph, with_constant_features
from nearhop.training.pruned import pruned
from nearhop.training.step import initial_state, random_streams, train_step
from nearhop.training.tasks import Nodes

GRAPH, SGD = tangle(), optax.sgd(0.1)
DEPTHS = {nn.GCN: 4, nn.SAGE: 3, nn.GAT: 2, nn.GIN: 1, nn.GATv2: 2}
WAYS = [(mode, timing) for mode in ("both", "backward") for timing in ("prepared", "on_the_fly")]


def set_up(model, graph, mode, timing="prepared", kernel="auto"):
    """The task, a state with parameters drawn by NumPy, and the batches."""
    whole, task = whole_graph(model, graph, kernel), Nodes().on(graph)
    shapes = jax.eval_shape(partial(initial_state, model, task, SGD), whole, np.uint32(0))
    rng = np.random.default_rng(1)
    state = jax.tree.map(lambda s: rng.uniform(-0.6, 0.9, s.shape).astype(s.dtype), shapes)
    return task, state, pruned(model, whole, task, state, mode, timing)


def one_step(model, graph, *way, **options):
    """The loss, the gradient and the other variables after a step; and the batches."""
    task, state, batches = set_up(model, graph, *way, **options)

    def objective(params, batch):
        batch = with_constant_features(batches.in_step(batch, state))
        variables, rngs = state.variables | {"params": params}, random_streams(0, 1)
        outputs, collections = apply_model(model, variables, batch, train=True, rngs=rngs)
        return task.loss(outputs, batch.labels), collections

    step = jax.jit(jax.value_and_grad(objective, has_aux=True))
    (loss, collections), gradient = step(state.params, batches.training)
    return (loss, gradient, collections), batches


@cache
def unpruned(model):
    return one_step(model, GRAPH, "none")[0]


def shares(kept):
    return np.array([[layer["nodes"], layer["edges"]] for layer in kept])


# Each model, and each depth, meets every way. The XLA kernels meet every way too.
@pytest.mark.parametrize(("kind", "way"), grid(DEPTHS, WAYS))
def test_each_model_agrees(kind, way):
    layers = DEPTHS[kind]
    model = built_in(kind, layers, input_dropout=0.2 * (layers % 2), residual=layers == 3)
    kernel = "xla" if [*DEPTHS].index(kind) == 4 - WAYS.index(way) else "jit"
    found, batches = one_step(model, GRAPH, *way, kernel=kernel)
    assert_agree(found, unpruned(model))
    assert batches.mode == way[0]
    expected = kept_by_search(GRAPH, TARGETS, layers)
    np.testing.assert_allclose(shares(batches.kept["training"]), expected)


def test_all_nodes_as_targets():
    model, graph = built_in(nn.GCN, 2), tangle(range(NODES))
    expected, _ = one_step(model, graph, "none")
    for way in WAYS[:3]:
        assert_agree(one_step(model, graph, *way)[0], expected)
    batches = set_up(model, graph, "auto")[2]
    assert batches.mode == "none" and "not pruned" in batches.notes[0]


@pytest.mark.parametrize(
    ("norm", "timing"), [("none", "prepared"), ("batch", "prepared"), ("batch", "on_the_fly")]
)
def test_a_directed_path_with_one_labelled_node(norm, timing):
    ids, model = np.arange(12), built_in(nn.GCN, 3, norm=norm)
    graph = nearhop.Graph(ids[:-1], ids[1:], 12, GRAPH.x[:12], ids % 3, ids == 7, ids == 2)
    found, batches = one_step(model, graph, "auto", timing)
    assert_agree(found, one_step(model, graph, "none")[0])
    trained = [[4, 3], [3, 2], [2, 1]] if norm == "none" else [[12, 11], [12, 11], [12, 1]]
    np.testing.assert_allclose(shares(batches.kept["training"]) * [12, 11], trained)
    # Evaluation reads the running statistics, so nothing couples its rows.
    evaluated = shares(batches.kept["evaluation"])
    np.testing.assert_allclose(evaluated * [12, 11], [[3, 2], [3, 2], [2, 1]])
    assert ("keeps 2 of 3 layers whole" in "".join(batches.notes)) == (norm == "batch")


@pytest.mark.parametrize("mode", ["both", "backward"])
def test_explicit_modes_refuse_batch_normalisation(mode):
    with pytest.raises(nearhop.NearhopError, match="use prune=auto"):
        nearhop.fit(built_in(nn.SAGE, 2, norm="batch"), GRAPH, prune=mode)


def test_an_explicit_mode_refuses_a_model_that_declares_nothing():
    class Silent(NoHops):
        couples_rows = None

    with pytest.raises(nearhop.NearhopError, match="declares `hops` and `couples_rows`"):
        nearhop.fit(Silent(), GRAPH, prune="both")


@cache
def fitted(model, prune, paths="prepared"):
    epochs = []
    options = {"optimizer": SGD, "prune": prune, "paths": paths, "on_epoch": epochs.append}
    return nearhop.fit(model, GRAPH, epochs=4, **options), epochs


@pytest.mark.parametrize(
    ("model", "way"),
    [
        (built_in(nn.GCN, 2, norm="batch"), ("auto",)),
        (EdgeState(), ("auto",)),
        (EdgeState(), ("backward", "on_the_fly")),
        (NoHops(), ("both",)),
    ],
    ids=["batch norm", "own", "own on the fly", "no hops"],
)
def test_fit_learns_and_scores_the_same(model, way):
    (result, epochs), (plain, plain_epochs) = fitted(model, *way), fitted(model, "none")
    assert (result.prune, plain.prune) == (way[0].replace("auto", "both"), "none")
    assert_agree([result.losses, result.variables], [plain.losses, plain.variables])
    assert [epoch.val_metric for epoch in epochs] == [epoch.val_metric for epoch in plain_epochs]
    assert result.test_metric == plain.test_metric
    held_out = np.flatnonzero(GRAPH.val_mask | GRAPH.test_mask)
    expected = kept_by_search(GRAPH, held_out, max(model.hops, 1))
    np.testing.assert_allclose(shares(result.kept["evaluation"]), expected)


@pytest.mark.parametrize("way", WAYS[:3])
def test_state_on_the_edges_agrees(way):
    assert_agree(one_step(EdgeState(), GRAPH, *way)[0], unpruned(EdgeState()))


@pytest.mark.parametrize(
    "model", [*map(Faulty, FAULTS), CoupledSubclass(3, 1)], ids=[*FAULTS, "subclass"]
)
def test_a_model_that_pruning_would_change_runs_whole(model):
    batches = set_up(model, GRAPH, "auto")[2]
    assert batches.mode == "none" and batches.notes[0].startswith("The model runs unpruned, as it")
    for batch in (batches.training, batches.evaluation):
        assert len(batch.x) == NODES and not batch.blocks[0].partial
    assert all((shares(kept) == 1).all() for kept in batches.kept.values())


@pytest.mark.parametrize(
    ("fault", "way", "words"),
    [
        ("reverse", WAYS[1], "`reverse` needs the whole graph"),
        ("mean_over_nodes", WAYS[2], "a mean over nodes needs the whole graph"),
        ("flax dropout", WAYS[0], "outputs change"),
        ("no receiver_rows", WAYS[0], "fails when pruned"),
        ("no receiver_rows", WAYS[2], "gradients change"),
    ],
)
def test_an_explicit_mode_refuses_such_a_model(fault, way, words):
    with pytest.raises(nearhop.NearhopError, match=f"{words}.*use prune=auto"):
        set_up(Faulty(fault), GRAPH, *way)


def test_a_gradient_that_only_pruning_makes_nan_is_found():
    result = nearhop.fit(LogWeights(), GRAPH, epochs=2)
    assert result.prune == "none" and "not finite when pruned" in result.notes[0]


def test_falling_back_trains_as_none_does():
    (result, _), (plain, _) = (fitted(Faulty("flax dropout"), mode) for mode in ("auto", "none"))
    assert result.losses == plain.losses and "nearhop.nn.Dropout" in result.notes[0]


@pytest.mark.parametrize("timing", ["prepared", "on_the_fly"])
def test_only_on_the_fly_finds_paths_in_every_step(monkeypatch, timing):
    """The second layer sweeps forward and back. The first aggregates its constant input once."""
    steps, hoist = [], fixed.hoist

    def watched(fn, constants, example, **options):
        hoisted = hoist(fn, constants, example, **options)
        steps.append(jax.make_jaxpr(hoisted.rest)(hoisted.values, example))
        return hoisted

    monkeypatch.setattr(fixed, "hoist", watched)
    nearhop.fit(built_in(nn.GCN, 2), GRAPH, epochs=1, prune="both", paths=timing)
    _, step, _ = steps  # The first state, the step, and evaluation.
    assert ("cumsum" in str(step)) == (timing == "on_the_fly")
    assert len(list(sweeps_in(step))) == 2


@pytest.mark.parametrize(("platform", "kernel"), [("tpu", "auto"), ("cuda", "jit")])
@pytest.mark.parametrize("way", WAYS, ids="-".join)
def test_the_step_lowers_for_accelerators(way, platform, kernel):
    model = built_in(nn.GAT if way in WAYS[1:3] else nn.GCN, 2)
    task, state, batches = set_up(model, GRAPH, *way, kernel=kernel)

    def step(batch, state):
        return train_step(model, task, SGD, batches.in_step(batch, state), state)

    traced = jax.jit(step).trace(batches.training, state)
    text = traced.lower(lowering_platforms=(platform,)).as_text()
    assert text.count("custom_call") == text.count("custom_call @nearhop_gpu_")
    assert ("custom_call" in text) == (platform == "cuda")
    assert backends_used(traced.jaxpr, platform) == {"jit" if platform == "cuda" else "xla"}

"""`nearhop.prune`, against dense float64 products and a search over sets."""

import os
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from paths.tangle import ISOLATED, NODES, TARGETS, assert_agree, kept_by_search, tangle

import nearhop
from nearhop.graph import locality
from nearhop.kernels.build import whole_block

GRAPH, LAYERS = tangle(), 3
WAYS = [(mode, traced) for mode in ("both", "backward") for traced in (False, True)]
KINDS_OF_TARGETS = {
    "repeated": np.array([17, 3, 17, ISOLATED, 3]),
    "isolated": np.array([ISOLATED]),
    "none": np.array([], np.int32),
    "all": np.arange(NODES)[::-1],
    "mask": np.isin(np.arange(NODES), TARGETS),
}


def network(paths, x, weights):
    x = x[paths.nodes]
    for block in paths:
        x = jnp.tanh(nearhop.aggregate(block, x, weights=weights) + block.receiver_rows(x))
    return x


@jax.jit
def results(paths, x, weights, picked):
    def loss(x, weights):
        outputs = network(paths, x, weights)[paths.rows]
        return (outputs * picked[:, None]).sum(), outputs * picked[:, None]

    gradients, outputs = jax.grad(loss, (0, 1), has_aux=True)(x, weights)
    return outputs, *gradients


def dense_results(graph, targets):
    """Every node's output, and the gradients of the sum of the targets' by `x` and the weights."""
    matrix = np.eye(graph.num_nodes)
    np.add.at(matrix, (graph.receivers, graph.senders), graph.weights)
    rows = [graph.x.astype(np.float64)]
    for _ in range(LAYERS):
        rows.append(np.tanh(matrix @ rows[-1]))
    by_x, by_weight = np.zeros_like(rows[0]), 0
    np.add.at(by_x, targets, 1)
    for layer in reversed(range(LAYERS)):
        by_sum = by_x * (1 - rows[layer + 1] ** 2)
        by_weight += (by_sum[graph.receivers] * rows[layer][graph.senders]).sum(1)
        by_x = matrix.T @ by_sum
    return rows[-1], by_x, by_weight


@partial(jax.jit, static_argnums=2)
def prune_on_the_fly(source, targets, mode):
    return nearhop.prune(source, targets, LAYERS, mode=mode)


def check(source, targets, mode, traced):
    if traced:
        paths = prune_on_the_fly(source, targets, mode)
    else:
        paths = nearhop.prune(source, targets, LAYERS, mode=mode)
    mask = targets.dtype == bool
    ids = np.flatnonzero(targets) if mask else targets
    picked = targets if mask and traced else np.ones(len(ids), bool)
    outputs, *gradients = results(paths, GRAPH.x, GRAPH.weights, picked)
    everywhere, *expected = dense_results(GRAPH, ids)
    assert_agree([np.asarray(outputs)[picked], *gradients], [everywhere[ids], *expected])
    np.testing.assert_allclose(paths.kept, kept_by_search(GRAPH, ids, LAYERS), rtol=1e-6)
    return paths


@pytest.mark.parametrize(("mode", "traced"), WAYS)
@pytest.mark.parametrize("kind", KINDS_OF_TARGETS)
def test_values_gradients_and_shares(kind, mode, traced):
    check(whole_block(GRAPH), KINDS_OF_TARGETS[kind], mode, traced)


@pytest.mark.parametrize(("mode", "traced"), WAYS)
def test_from_a_graph(mode, traced):
    check(GRAPH, KINDS_OF_TARGETS["repeated"], mode, traced)


@pytest.mark.parametrize(("mode", "traced"), WAYS)
def test_with_rows_ordered_for_locality(monkeypatch, mode, traced):
    monkeypatch.setattr(locality, "_MIN_NODES", 0)
    monkeypatch.setattr(locality, "_MIN_EDGES", 0)
    block = whole_block(GRAPH)
    assert (np.diff(block.by_receiver.order) < 0).any()
    check(block, KINDS_OF_TARGETS["repeated"], mode, traced)


@pytest.mark.parametrize(("mode", "traced"), WAYS)
def test_each_pass_holds_only_the_active_edges(mode, traced):
    paths = check(whole_block(GRAPH), TARGETS, mode, traced)
    active = (kept_by_search(GRAPH, TARGETS, LAYERS)[:, 1] * GRAPH.num_edges).round()
    for block, count in zip(paths, active, strict=True):
        held = block.active or block
        assert held.by_receiver.offsets[-1] == held.by_sender.offsets[-1] == count
        forward = nearhop.aggregate(block, np.ones(block.num_senders, np.float32)).sum()
        assert forward == (count if mode == "both" else GRAPH.num_edges)


@pytest.mark.parametrize("traced", [False, True])
def test_backward_gives_every_nodes_output(traced):
    paths = check(whole_block(GRAPH), TARGETS, "backward", traced)
    outputs = jax.jit(network)(paths, GRAPH.x, GRAPH.weights)
    assert_agree([outputs], dense_results(GRAPH, TARGETS)[:1])


@pytest.mark.parametrize("mode", ["both", "backward"])
def test_new_targets_do_not_recompile(mode):
    traces, block = [], whole_block(GRAPH)

    @jax.jit
    def step(block, targets):
        traces.append(targets)
        paths = nearhop.prune(block, targets, LAYERS, mode=mode)
        return results(paths, GRAPH.x, GRAPH.weights, targets >= 0)[1:]

    for targets in ([3, 17, 40], [ISOLATED, 5, 5], [88, -1, -1]):
        real = [target for target in targets if target >= 0]
        assert_agree(step(block, np.array(targets)), dense_results(GRAPH, real)[1:])
    assert len(traces) == 1


def test_a_graph_with_no_edges():
    empty = np.array([], np.int32)
    graph = replace(GRAPH, senders=empty, receivers=empty, edges=None, weights=None)
    for paths in (nearhop.prune(graph, TARGETS, LAYERS), prune_on_the_fly(graph, TARGETS, "both")):
        outputs = jax.jit(network)(paths, GRAPH.x, None)[paths.rows]
        assert_agree([outputs], [np.tanh(np.tanh(np.tanh(GRAPH.x[TARGETS])))])


@pytest.mark.skipif("NEARHOP_DATA" not in os.environ, reason="NEARHOP_DATA is unset")
def test_the_shares_of_pubmed():
    graph = nearhop.load("pubmed")
    kept = np.asarray(nearhop.prune(graph, graph.train_mask, 3).kept)
    assert [f"{share:.{n}%}" for share, n in zip(kept[:, 1], (0, 1, 1), strict=True)] == [
        "31%",
        "4.7%",
        "0.3%",
    ]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"targets": [NODES]}, "target 150 is not a node"),
        ({"targets": [-1]}, "target -1 is not a node"),
        ({"targets": [0.5]}, "vector of node ids"),
        ({"targets": [True, False]}, "a boolean for each of the 150"),
        ({"layers": 0}, "layers is 0"),
        ({"mode": "auto"}, "use 'both' or 'backward'"),
        ({"graph": nearhop.adjacency([0], [1], (2, 3))}, "not bipartite"),
    ],
)
def test_bad_arguments(change, words):
    with pytest.raises(nearhop.NearhopError, match=words):
        nearhop.prune(**{"graph": GRAPH, "targets": TARGETS, "layers": 2} | change)


def test_known_targets_are_checked_on_a_traced_graph_too():
    with pytest.raises(nearhop.NearhopError, match="target 150 is not a node"):
        jax.eval_shape(lambda block: nearhop.prune(block, [NODES], 1), whole_block(GRAPH))


@pytest.mark.parametrize("mode", ["both", "backward"])
def test_a_known_graph_and_targets_inside_jit(mode):
    @jax.jit
    def run(weights):
        paths = nearhop.prune(GRAPH, TARGETS, LAYERS, mode=mode)
        return network(paths, GRAPH.x, weights)[paths.rows]

    assert_agree([run(GRAPH.weights)], [dense_results(GRAPH, TARGETS)[0][TARGETS]])

"""What each pass does to a graph's structure. `test_random_messages` checks the numbers."""

from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from kernels import plain
from kernels.dense import assert_close

import nearhop
from nearhop.kernels.dataflow import RECEIVER, SENDER, walk
from nearhop.kernels.message import trace_message
from nearhop.kernels.passes import PASSES, distribute, factor, hoist, reorder, simplify
from nearhop.kernels.passes.fuse import fuse
from nearhop.kernels.passes.nodes import home
from nearhop.kernels.reducers import REDUCERS
from nearhop.kernels.staged import optimise

ROWS = np.zeros((1, 8), np.float32)
WIDER, NARROWER, JOINT = (np.ones(shape, np.float32) for shape in ((8, 32), (8, 4), (16, 4)))


def graph_of(message, reduce="sum"):
    return trace_message(message, ROWS, ROWS, ROWS, REDUCERS[reduce]).flow


def work(roots, stop=lambda _: False):
    nodes = walk(roots, stop)
    return Counter(node.op for node in nodes if node.args and not stop(node))


def in_loop(flow):
    return work(fuse(flow).loop.outputs)


def after_loop(flow):
    return work(flow.outputs, lambda node: node.op == "reduce")


def shapes(nodes):
    return sorted(node.shape for node in nodes)


def test_simplify_removes_dead_and_repeated_work():
    def message(s, d, e):
        jnp.exp(e)
        return jnp.sin(s * d) + jnp.sin(s * d)

    flow = simplify(graph_of(message))
    assert in_loop(flow) == {"mul": 1, "sin": 1, "add": 1}
    assert [node.params["name"] for node in flow.inputs] == ["src", "dst"]


def test_simplify_keeps_apart_what_only_looks_alike():
    def message(s, d, e):
        return s * 0.0, s * -0.0, d * 0.0, s[:4], s[4:], *jnp.split(s, 2)

    assert len(set(simplify(graph_of(message)).outputs)) == 7


@pytest.mark.parametrize("reduce", ["sum", "mean"])
def test_factor_pulls_out_the_receivers_factors(reduce):
    flow = factor(graph_of(lambda s, d, e: jnp.exp(d) * (s * e) / d.sum(), reduce))
    assert in_loop(flow) == {"mul": 1}
    assert after_loop(flow) == {"exp": 1, "mul": 1, "reduce_sum": 1, "div": 1}


@pytest.mark.parametrize(
    ("message", "reduce"),
    [
        (lambda s, d, e: s * d, "max"),
        (lambda s, d, e: d / s, "sum"),
        (lambda s, d, e: s * (d + e), "sum"),
        (lambda s, d, e: jax.lax.div(s.astype(int), d.astype(int)), "sum"),
    ],
)
def test_factor_leaves_what_does_not_commute(message, reduce):
    assert not after_loop(factor(graph_of(message, reduce)))


@pytest.mark.parametrize(
    ("message", "summed"),
    [
        (lambda s, d, e: s @ WIDER, [(8,)]),
        (lambda s, d, e: WIDER.T @ s * e[0] + WIDER[0], [(), (8,)]),
        (lambda s, d, e: jnp.tanh(s + d) @ NARROWER, [(8,)]),
    ],
)
def test_reorder_applies_a_map_after_the_sum(message, summed):
    flow = reorder(graph_of(message))
    assert "dot_general" in after_loop(flow) and "dot_general" not in in_loop(flow)
    assert shapes(fuse(flow).reductions) == summed


@pytest.mark.parametrize(
    ("message", "reduce"),
    [
        (lambda s, d, e: s @ NARROWER, "sum"),
        (lambda s, d, e: jnp.tanh(s + d) @ NARROWER[:, 0], "sum"),
        (lambda s, d, e: s @ WIDER, "max"),
        (lambda s, d, e: jnp.tanh(s @ WIDER), "sum"),
        (lambda s, d, e: s @ WIDER * jnp.tile(e, 4), "sum"),
    ],
)
def test_reorder_leaves_a_map_that_is_best_or_right_where_it_is(message, reduce):
    assert not after_loop(reorder(graph_of(message, reduce)))


def test_distribute_gives_each_endpoint_its_own_product():
    flow = distribute(graph_of(lambda s, d, e: jnp.concatenate([d, s - d]) @ JOINT, "max"))
    homes = Counter(home(node) for node in flow.nodes if node.op == "dot_general")
    assert homes == {SENDER: 1, RECEIVER: 2}


def test_distribute_adds_no_product_to_the_loop():
    flow = graph_of(lambda s, d, e: (s * d + s * e + d) @ NARROWER, "max")
    assert in_loop(hoist(distribute(flow)))["dot_general"] == 1


def test_hoist_moves_the_work_of_one_endpoint_or_of_none():
    flow = hoist(graph_of(lambda s, d, e: jnp.exp(s) * jnp.sin(e) + d.sum() * jnp.cos(ROWS)[0]))
    assert in_loop(flow) == {"sin": 1, "mul": 1, "add": 1}


def test_hoist_leaves_cheap_work_and_broadcasts_in_the_loop():
    stages = fuse(hoist(graph_of(lambda s, d, e: (s + 1) * jnp.full(8, d.sum()))))
    assert shapes(stages.before) == [(), (8,)]
    assert work(stages.before) == {"reduce_sum": 1}


def test_together_they_leave_edge_conv_no_product_on_the_edges():
    def message(s, d, e):
        return jnp.maximum(jnp.concatenate([d, s - d]) @ JOINT, 0)

    stages = optimise(graph_of(message, "max"))
    assert work(stages.loop.outputs) == {"add": 1, "max": 1}
    assert shapes(stages.before) == [(4,), (4,)]


@pytest.mark.parametrize("rewrite", PASSES)
def test_a_pass_leaves_its_argument_alone(rewrite):
    def message(s, d, e):
        return jnp.exp(d[0]) * ((s + d) @ WIDER), jnp.sin((s - d) @ WIDER)

    flow = graph_of(message)
    rewrite(flow)
    assert flow == graph_of(message)


def test_a_long_message_needs_no_deep_recursion():
    def message(s, d, e):
        for _ in range(600):
            s, e = jax.lax.sin(s), jax.lax.sin(e)
        return s * e

    assert work(optimise(graph_of(message)).loop.outputs) == {"sin": 600, "mul": 1}


def singular(run, x, y, w):
    """Hoisted at both ends and factored out, and not finite at a row of zeros."""
    return run(lambda s, d, e: jnp.tanh(jnp.log(s * w) + jnp.sqrt(d * w)) / (d * w), x, y)


def test_rows_with_no_edge_put_no_nan_in_the_gradients(backend):
    x, y, w = np.random.default_rng(0).uniform(1, 2, (3, plain.NODES, 3)).astype(np.float32)
    for rows, ids in (x, plain.SENDERS), (y, plain.RECEIVERS):
        rows[np.setdiff1d(np.arange(plain.NODES), ids)] = [0, np.nan, -np.inf]
    got, expected = (
        plain.with_gradients(lambda *args, run=run: singular(run, *args), x, y, w[0])
        for run in (plain.on(backend), plain.propagate)
    )
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(got))
    assert_close(got, expected)


def test_a_graph_with_no_edge_puts_no_nan_in_the_gradients():
    run, zeros = nearhop.adjacency([], [], 2).propagate, np.zeros((2, 3), np.float32)
    got = plain.with_gradients(lambda *args: singular(run, *args), zeros, zeros, zeros[0] + 1)
    assert_close(got, (zeros, (zeros, zeros, zeros[0])))

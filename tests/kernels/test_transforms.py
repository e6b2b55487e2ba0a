"""The operator under JAX's transformations, and the rest of what a block does."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from kernels import dense
from kernels.dense import assert_close
from kernels.graphs import graph

import nearhop

NODES, EDGES = 13, 70
ENDS = SENDERS, RECEIVERS = graph("self_loops", NODES, NODES, EDGES)


def inputs(seed=0, edges=EDGES):
    return dense.probe_inputs(np.random.default_rng(seed), NODES, NODES, edges, 3)


def stack(trees):
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def matrix(senders, receivers, weights=1):
    out = np.zeros((NODES, NODES))
    np.add.at(out, (receivers, senders), weights)
    return out


def probe(kernel, reducer, adj, x, y, w, a, g):
    def forward(x, y, w, a):
        return nearhop.propagate(adj, dense.probe(reducer, a), x, y, w, reducer, kernel)

    out, pull_back = jax.vjp(forward, x, y, w, a)
    return out, pull_back(g)


def test_without_jit(backend):
    arrays = (array.astype(np.float32) for array in inputs())
    got = probe(backend, "mean", nearhop.adjacency(*ENDS, NODES), *arrays)
    assert_close(got, dense.probe_answer("mean", *ENDS, *inputs()))


def test_vmap_over_some_operands(backend):
    (_, y, w, _, g), batch = inputs(), [inputs(seed) for seed in range(3)]
    xs, _, _, closed, _ = stack(batch)
    program = partial(probe, backend, "max", nearhop.adjacency(*ENDS, NODES))
    got = jax.jit(jax.vmap(program, (2, None, None, 0, None)))(
        xs.transpose(1, 2, 0), y, w, closed, g
    )
    expected = [dense.probe_answer("max", *ENDS, x, y, w, a, g) for x, _, _, a, _ in batch]
    assert_close(got, stack(expected))


def test_grad_of_vmap_over_stacked_adjacencies(backend):
    graphs = [graph(kind, NODES, NODES, EDGES) for kind in ("hubs", "empty_rows")]
    x, _, w, _, g = inputs()

    def loss(x, adjs):
        return (jax.vmap(lambda adj: nearhop.aggregate(adj, x, "sum", w, backend))(adjs) * g).sum()

    adjs = stack([nearhop.adjacency(*ends, NODES) for ends in graphs])
    total = sum(matrix(*ends, w) for ends in graphs)
    assert_close(jax.jit(jax.value_and_grad(loss))(x, adjs), ((total @ x * g).sum(), total.T @ g))


def test_grad_under_scan_remat_and_cond(backend):
    x, _, _, a, g = inputs()

    def loss(x, a, adj):
        @jax.checkpoint
        def layer(h):
            return nearhop.propagate(adj, lambda s, d, e: s * a, h, reduce="mean", kernel=backend)

        def step(h, skip):
            return jax.lax.cond(skip, lambda h: h, layer, h), None

        return (jax.lax.scan(step, x, np.array([False, True, False]))[0] * g).sum()

    got = jax.jit(jax.grad(loss, (0, 1)))(x, a, nearhop.adjacency(*ENDS, NODES))
    mean = matrix(*ENDS) / np.maximum(matrix(*ENDS).sum(1, keepdims=True), 1)
    twice = mean @ mean
    assert_close(got, (twice.T @ g * a**2, 2 * a * (twice @ x * g).sum(0)))


def test_traced_ids_out_of_range_drop_their_edges(backend, small_tasks):
    @jax.jit
    def program(senders, receivers, *arrays):
        return probe(backend, "softmax", nearhop.adjacency(senders, receivers, NODES), *arrays)

    rng, (x, y, w, a, g) = np.random.default_rng(0), inputs()
    for share in (0, 0.3, 1):
        bad = rng.random((2, EDGES)) < share
        ends = np.where(bad, rng.choice([-1, NODES, 2**31 - 1, -(2**31)], bad.shape), ENDS)
        kept = ~bad.any(0)
        out, (dx, dy, dw, da) = dense.probe_answer("softmax", *ends[:, kept], x, y, w[kept], a, g)
        expected = out, (dx, dy, dense.segment_sum(dw, np.flatnonzero(kept), EDGES), da)
        assert_close(program(*ends, x, y, np.where(kept, w, np.nan), a, g), expected)


@pytest.mark.parametrize("nodes", [NODES, (9, NODES)], ids=str)
def test_reverse_reduces_at_the_senders(backend, nodes):
    sizes = np.broadcast_to(nodes, 2)
    senders, receivers = graph("hubs", *sizes, EDGES)
    arrays = dense.probe_inputs(np.random.default_rng(0), *sizes[::-1], EDGES, 3)
    adj = nearhop.adjacency(senders, receivers, nodes).reverse()
    got = jax.jit(partial(probe, backend, "mean"))(adj, *arrays)
    assert_close(got, dense.probe_answer("mean", receivers, senders, *arrays))


def test_map_edges_keeps_the_given_order(backend, small_tasks):
    @jax.jit
    def program(adj, x, y, w, a, g):
        def forward(x, y, w, a):
            def function(s, d, e):
                return (e * s + d) * a, (s > d, e.astype(np.int8), d[0])

            return nearhop.map_edges(adj, function, x, y, w)

        out, pull_back, others = jax.vjp(forward, x, y, w, a, has_aux=True)
        return out, others, pull_back(g[RECEIVERS])

    x, y, w, a, _ = arrays = inputs()
    got = program(nearhop.adjacency(*ENDS, NODES, split="nnz", kernel=backend), *arrays)
    xe, ye = x[SENDERS], y[RECEIVERS]
    gradients = dense.probe_answer("sum", *ENDS, *arrays)[1]
    assert_close(got, ((w[:, None] * xe + ye) * a, (xe > ye, np.trunc(w), ye[:, 0]), gradients))
    assert [value.dtype for value in got[1]] == [bool, np.int8, np.float32]


@pytest.mark.parametrize("shape", [(2, 9), (9, 2)], ids=["widening", "narrowing"])
def test_project(backend, shape):
    rng = np.random.default_rng(0)
    x, weight, g = (rng.standard_normal(s) for s in ((NODES, shape[0]), shape, (NODES, shape[1])))
    w, scale = rng.random(EDGES), rng.random(NODES)

    def loss(x, weight, adj):
        return (adj.project(x, weight, weights=w, scale=scale, loops="add") * g).sum()

    adj = nearhop.adjacency(*ENDS, NODES, kernel=backend)
    full = scale[:, None] * (matrix(*ENDS, w) + np.eye(NODES)) * scale
    expected = (full @ x @ weight * g).sum(), (full.T @ g @ weight.T, (full @ x).T @ g)
    assert_close(jax.jit(jax.value_and_grad(loss, (0, 1)))(x, weight, adj), expected)


def test_project_gives_no_sign_of_the_columns_that_it_adds_on_a_dense_graph():
    rng, ends = np.random.default_rng(0), graph("self_loops", NODES, NODES, 40 * NODES)
    x, weight, g = (rng.standard_normal(s) for s in ((NODES, 20), (20, 14), (NODES, 14)))
    adj, full = nearhop.adjacency(*ends, NODES), matrix(*ends, np.ones(40 * NODES))
    assert "f32[13,16]" in str(jax.make_jaxpr(adj.project)(x, weight))
    out, back = jax.vjp(adj.project, x, weight)
    expected = full @ x @ weight, (full.T @ g @ weight.T, (full @ x).T @ g)
    assert_close((out, back(g.astype(np.float32))), expected)


@pytest.mark.parametrize("weighted", [False, True])
def test_degrees(backend, weighted):
    w = np.random.default_rng(0).random(EDGES) if weighted else np.ones(EDGES)
    adj = nearhop.adjacency(*ENDS, NODES, kernel=backend)
    adj = adj.with_weights(w) if weighted else adj
    for block, ends in (adj, ENDS), (adj.reverse(), ENDS[::-1]):
        for loops in (None, "add", "missing", "replace"):
            _, receivers, rows = dense.with_loops(loops, *ends, NODES)
            expected = dense.segment_sum(np.append(w, np.ones(NODES))[rows], receivers, NODES)
            assert_close(block.degrees(loops), expected)


def test_degrees_are_differentiable_in_the_weights():
    adj, g = nearhop.adjacency(*ENDS, NODES), np.arange(NODES, dtype=np.float32)
    gradient = jax.jit(jax.grad(lambda w: adj.with_weights(w).degrees() @ g))(np.ones(EDGES))
    assert_close(gradient, g[RECEIVERS])


ROUNDED = {
    "multiply-add": lambda s, d, e: s * e + d * s - e * d,
    "transcendental": lambda s, d, e: jnp.tanh(s * e + d) * jnp.exp(s - d) + jnp.log1p(e * e),
    "feature sum": lambda s, d, e: (s * d).sum() * s / jnp.linalg.norm(s - d + e),
    "product": lambda s, d, e: jax.nn.gelu(
        (s * d + e) @ jnp.sin(jnp.arange(289.0)).reshape(17, 17)
    ),
}


@pytest.mark.parametrize("name", ROUNDED)
def test_the_backward_pass_finds_the_maximum_and_its_ties_again(backend, monkeypatch, name):
    # A message rounded otherwise in the backward pass equals no maximum, and loses its gradient.
    monkeypatch.setattr("nearhop.kernels.backends.xla.CHUNK_ELEMENTS", {"cpu": 37 * 17})
    rng, copies = np.random.default_rng(0), np.random.default_rng(1).permutation(3 * EDGES) % EDGES
    x, y = rng.standard_normal((2, NODES, 17), np.float32)
    w = rng.standard_normal(EDGES, np.float32)[copies]

    @jax.jit
    @partial(jax.grad, argnums=(0, 1, 2))
    def gradients(at_senders, at_receivers, at_edges, adj):
        def message(s, d, e):
            return ROUNDED[name](s[0], d[0], e[0]) + (s[1] + d[1] + e[1])

        operands = (x, at_senders), (y, at_receivers), (w, at_edges)
        return nearhop.propagate(adj, message, *operands, "max", backend).sum()

    adj = nearhop.adjacency(SENDERS[copies], RECEIVERS[copies], NODES)
    by_sender, by_receiver, by_edge = gradients(0 * x, 0 * x, np.zeros((len(w), 17)), adj)
    assert_close(by_receiver, np.ones((NODES, 17)))
    assert_close(by_sender, dense.segment_sum(by_edge, SENDERS[copies], NODES))
    assert_close(by_edge, dense.segment_sum(by_edge, copies, EDGES)[copies] / 3)

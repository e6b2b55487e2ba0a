"""Values and gradients on every back end, against the dense float64 answer."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from kernels import dense
from kernels.dense import REDUCERS, assert_close
from kernels.graphs import KINDS, graph

import nearhop


def probe_program(reducer, kernel, loops=None):
    """The counterpart of `dense.probe_answer`. With loops, their weights follow the edges' in w."""

    @jax.jit
    def program(adj, x, y, w, a, g):
        def forward(x, y, w, a):
            own, added = w[: adj.num_edges], w[adj.num_edges :] if loops else None
            message = dense.probe(reducer, a)
            return nearhop.propagate(
                adj, message, x, y, own, reducer, kernel, loops=loops, loop_edge=added
            )

        out, pull_back = jax.vjp(forward, x, y, w, a)
        return out, pull_back(g)

    return program


def check_probe(
    kernel, reducer, width, nodes, edges, kinds, splits=("auto",), dtype=np.float32, tolerance=2e-5
):
    program, sizes = probe_program(reducer, kernel), np.broadcast_to(nodes, 2)
    for seed, kind in enumerate(kinds):
        ends = graph(kind, *sizes, edges, seed)
        inputs = dense.probe_inputs(np.random.default_rng(seed), *sizes, edges, width)
        expected = dense.probe_answer(reducer, *ends, *inputs)
        for split in splits:
            adj = nearhop.adjacency(*ends, nodes, split=split)
            got = program(adj, *(array.astype(dtype) for array in inputs))
            assert {leaf.dtype for leaf in jax.tree.leaves(got)} == {np.dtype(dtype)}
            assert_close(got, expected, tolerance)


@pytest.mark.parametrize(
    ("reducer", "width", "nodes"),
    [
        ("sum", 1, 23),
        ("mean", 19, (31, 17)),
        ("max", 7, (13, 29)),
        ("min", 32, 23),
        ("softmax", 45, 23),
    ],
)
def test_every_kind_of_graph_and_split(backend, small_tasks, reducer, width, nodes):
    check_probe(backend, reducer, width, nodes, 200, KINDS, ("auto", "row", "nnz", "merge"))


@pytest.mark.parametrize(("reducer", "width"), [("max", 273), ("softmax", 300)])
def test_rows_wider_than_the_registers(backend, small_tasks, reducer, width):
    check_probe(backend, reducer, width, 12, 100, ["hubs", "empty_rows"], ["merge"])


def test_a_hub_that_spans_several_whole_tasks(backend):
    adj = nearhop.adjacency(*graph("hubs", 40, 40, 30_000), 40)
    assert np.bincount(adj.by_receiver.cuts[:, 0]).max() >= 4
    check_probe(backend, "softmax", 12, 40, 30_000, ["hubs"], ["auto", "nnz"], tolerance=2e-4)


@pytest.mark.parametrize("widths", [(2, 3, 5, 8, 15, 16, 17, 64, 129), (3703,)], ids=str)
def test_aggregate_at_many_widths(backend, small_tasks, widths):
    rng, (senders, receivers) = np.random.default_rng(0), graph("hubs", 11, 11, 90)
    x, g = ([rng.standard_normal((11, n), np.float32) for n in widths] for _ in range(2))

    @jax.jit
    def program(adj, x, g):
        out, pull_back = jax.vjp(partial(nearhop.aggregate, adj, kernel=backend), x)
        return out, *pull_back(g)

    matrix = np.zeros((11, 11))
    np.add.at(matrix, (receivers, senders), 1)
    expected = [matrix @ rows for rows in x], [matrix.T @ rows for rows in g]
    assert_close(program(nearhop.adjacency(senders, receivers, 11), x, g), expected)


@pytest.mark.parametrize(
    ("dtype", "reducer", "tolerance"),
    [("bfloat16", "max", 2**-7), ("float16", "mean", 2**-9), ("float64", "softmax", 1e-13)],
)
def test_other_floats(backend, small_tasks, dtype, reducer, tolerance):
    with jax.enable_x64(dtype == "float64"):
        check_probe(backend, reducer, 11, 14, 90, ["hubs"], ["nnz"], jnp.dtype(dtype), tolerance)


@pytest.mark.parametrize(
    ("loops", "reducer"), [("add", "max"), ("missing", "mean"), ("replace", "softmax")]
)
def test_added_self_loops(backend, small_tasks, loops, reducer):
    program = probe_program(reducer, backend, loops)
    for seed, kind in enumerate(KINDS):
        ends = graph(kind, 15, 15, 120, seed)
        inputs = x, y, w, a, g = dense.probe_inputs(np.random.default_rng(seed), 15, 15, 135, 3)
        *looped, rows = dense.with_loops(loops, *ends, 15)
        out, (dx, dy, dw, da) = dense.probe_answer(reducer, *looped, x, y, w[rows], a, g)
        expected = out, (dx, dy, dense.segment_sum(dw, rows, 135), da)
        for split in ("row", "nnz", "merge"):
            assert_close(program(nearhop.adjacency(*ends, 15, split=split), *inputs), expected)


@pytest.mark.parametrize("nodes", [(3, 3), (0, 3), (3, 0), (0, 0)], ids=str)
def test_no_edges(backend, nodes):
    for reducer in ("mean", "softmax"):
        check_probe(backend, reducer, 2, nodes, 0, ["uniform"])


def test_pytrees_and_heads(backend):
    rng, (senders, receivers) = np.random.default_rng(0), graph("empty_rows", 12, 12, 50)
    key, query, value = rng.standard_normal((3, 12, 3, 5), np.float32)
    bias = rng.standard_normal((50, 3), np.float32)

    def message(src, dst, edge):
        logits = (src["key"] * dst[0]).sum(-1) + edge["bias"]
        return logits, {"value": src["value"], "rest": (edge["bias"], None)}

    @jax.jit
    def program(adj, *data):
        return nearhop.propagate(adj, message, *data, "softmax", backend)

    adj = nearhop.adjacency(senders, receivers, 12)
    got = program(adj, {"key": key, "value": value}, [query], {"bias": bias})
    logits = (key[senders] * query[receivers]).sum(-1) + bias
    attend = partial(dense.reduce, "softmax", receivers, 12, logits=logits)
    assert_close(got, {"value": attend(value[senders]), "rest": (attend(bias), None)})


def test_weights_for_each_head(backend):
    rng, (senders, receivers) = np.random.default_rng(0), graph("uniform", 9, 9, 40)
    x, weights = rng.standard_normal((9, 2, 3)), rng.standard_normal((40, 2))
    got = nearhop.aggregate(nearhop.adjacency(senders, receivers, 9), x, "mean", weights, backend)
    assert_close(got, dense.reduce("mean", receivers, 9, weights[..., None] * x[senders]))


@pytest.mark.parametrize("reducer", REDUCERS[:4])
def test_integers_and_booleans(backend, reducer):
    rng, (senders, receivers) = np.random.default_rng(0), graph("empty_rows", 12, 12, 80)
    x = {
        "int8": rng.integers(-128, 128, (12, 5), np.int8),
        "int32": rng.integers(-(2**24), 0, (12, 3), np.int32),
        "uint32": rng.integers(0, 2**24, 12, np.uint32),
        "bool": rng.random((12, 9)) < 0.5,
    }
    got = nearhop.aggregate(nearhop.adjacency(senders, receivers, 12), x, reducer, kernel=backend)
    expected = jax.tree.map(lambda rows: dense.reduce(reducer, receivers, 12, rows[senders]), x)
    assert_close(got, expected, 1e-6 if reducer == "mean" else 1e-12)
    assert all((leaf.dtype.kind == "f") == (reducer == "mean") for leaf in got.values())

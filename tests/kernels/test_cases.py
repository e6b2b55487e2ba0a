"""Tiny inputs on which graph libraries have gone wrong."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from kernels.dense import assert_close

import nearhop


def floats(*values):
    return np.array(values, np.float32)


def value_and_gradient(function, x):
    """`function(x)`, and the gradient of its sum."""

    @jax.jit
    def program(x):
        out, pull_back = jax.vjp(function, x)
        return out, *pull_back(jnp.ones_like(out))

    return program(x)


def attend(adj, logits, values, kernel):
    return nearhop.propagate(
        adj, lambda s, d, e: e, None, None, (logits, values), "softmax", kernel
    )


def test_the_maximum_of_no_edges_is_zero(backend):
    adj = nearhop.adjacency([0], [1], 3, kernel=backend)
    got = value_and_gradient(lambda x: nearhop.aggregate(adj, x, "max"), floats(-5, 2, 7))
    assert_close(got, (floats(0, -5, 0), floats(1, 0, 0)), 0)


def test_with_no_edges_only_the_self_term_is_left(backend):
    adj, x = nearhop.adjacency([], [], 3, kernel=backend), floats(1, 2, 4)

    def both(x):
        attention = [
            nearhop.propagate(adj, lambda s, d, e: (s * d, s), x, x, None, "softmax", loops=loops)
            for loops in (None, "add")
        ]
        return jnp.stack([nearhop.aggregate(adj, x, "mean"), *attention])

    assert_close(value_and_gradient(both, x), (np.stack([0 * x, 0 * x, x]), floats(1, 1, 1)))


def test_a_duplicate_edge_counts_twice(backend):
    adj, x = nearhop.adjacency([0, 0, 1], [2, 2, 2], 3, kernel=backend), floats(3, 6, 0)
    assert nearhop.aggregate(adj, x, "sum").tolist() == [0, 0, 12]
    assert nearhop.aggregate(adj, x, "mean").tolist() == [0, 0, 4]


@pytest.mark.parametrize(
    ("senders", "receivers", "x", "result", "gradient"),
    [
        ([0, 0, 1], [0, 1, 0], [1, 3], [2, 2], [1, 1]),
        ([0, 0], [1, 2], [1, 2, 4], [1, 1.7071, 2.7071], [2.4142, 0.5, 0.5]),
    ],
)
def test_gcn_normalisation(backend, senders, receivers, x, result, gradient):
    def gcn(x):
        scale = adj.degrees("missing") ** -0.5
        return adj.project(x[:, None], jnp.eye(1), scale=scale, loops="missing")[:, 0]

    adj = nearhop.adjacency(senders, receivers, len(x), kernel=backend)
    assert_close(value_and_gradient(gcn, floats(*x)), (floats(*result), floats(*gradient)), 1e-4)


def test_large_logits(backend):
    adj = nearhop.adjacency([0, 1, 0, 1], [0, 0, 1, 1], 2)
    got = attend(adj, floats(2, 0, 1000, 1000), np.tile(np.eye(2), (2, 1)), backend)
    assert_close(got, floats([0.8808, 0.1192], [0.5, 0.5]), 1e-4)


def test_a_logit_of_minus_infinity_masks_its_edge(backend):
    adj = nearhop.adjacency([0] * 7, [0, 0, 0, 1, 1, 2, 2], 4)
    edge = floats([-np.inf, 0, 0, -np.inf, -np.inf, -1e30, -1e30], [9, 1, 3, 5, 5, 2, 4])
    out, (d_logits, d_values) = value_and_gradient(lambda e: attend(adj, *e, backend), edge)
    assert_close(out, floats(2, 0, 3, 0))
    assert_close(d_values, floats(0, 0.5, 0.5, 0, 0, 0.5, 0.5))
    assert_close(d_logits, floats(0, -0.5, 0.5, 0, 0, -0.5, 0.5))


def test_a_nan_logit_or_value_reaches_only_its_receiver(backend):
    adj = nearhop.adjacency([0] * 7, [0, 0, 1, 1, 2, 2, 3], 4)
    logits, values = floats(np.nan, 0, 0, np.nan, 0, 0, 0), floats(1, 1, 1, 1, np.nan, 1, 7)
    assert_close(attend(adj, logits, values, backend), floats(np.nan, np.nan, np.nan, 7))


@pytest.mark.parametrize(
    ("reducer", "last"),
    [("sum", -np.inf), ("mean", -np.inf), ("max", 1), ("min", -np.inf)],
)
def test_nan_and_infinity_stay_in_their_row_and_column(backend, small_tasks, reducer, last):
    # The NaN comes first, in the middle and last in a row that several tasks share.
    x = np.ones((60, 6), np.float32)
    x[0, 0] = x[30, 1] = x[59, 2] = np.nan
    x[:, 3], x[:, 4], x[7, 5] = -np.inf, np.inf, -np.inf
    adj = nearhop.adjacency([*range(60), 1], [0] * 60 + [2], (60, 3), split="nnz")
    expected = floats([np.nan] * 3 + [-np.inf, np.inf, last], [0] * 6, x[1])
    assert_close(nearhop.aggregate(adj, x, reducer, kernel=backend), expected)


def test_bfloat16_is_summed_in_float32(backend):
    adj = nearhop.adjacency(np.arange(4096), np.zeros(4096, int), (4096, 1), kernel=backend)
    ones = np.ones(4096, jnp.bfloat16)
    assert nearhop.aggregate(adj, ones, "sum").tolist() == [4096]
    assert nearhop.aggregate(adj, ones, "mean").tolist() == [1]
    _, gradient = value_and_gradient(lambda x: nearhop.aggregate(adj.reverse(), x), ones[:1])
    assert gradient.tolist() == [4096]


def test_a_bipartite_block_invents_no_edges(backend):
    adj, users, items = nearhop.adjacency([1], [0], (2, 3)), floats(5, 7), floats(1, 2, 3)
    got = nearhop.propagate(adj, lambda s, d, e: (s + d, s), users, items, None, "softmax", backend)
    assert got.tolist() == [7, 0, 0]
    with pytest.raises(nearhop.NearhopError, match="no self loops"):
        nearhop.propagate(adj, lambda s, d, e: s, users, kernel=backend, loops="add")


@pytest.mark.parametrize("node", [3, -1, 2**32])
def test_an_id_out_of_range_is_an_error_that_names_the_edge(node):
    for ends in ([0, node], [1, 2]), ([1, 2], [0, node]):
        with pytest.raises(nearhop.NearhopError, match=rf"edge 1\b.*{node}"):
            nearhop.adjacency(*ends, 3)


def test_a_negative_weighted_degree_is_an_error():
    adj = nearhop.adjacency([0, 1], [1, 2], 3).with_weights(floats(1, -3))
    with pytest.raises(nearhop.NearhopError, match="node 2"):
        adj.degrees("missing")

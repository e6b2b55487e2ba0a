import jax
import jax.numpy as jnp
import numpy as np
import pytest

import nearhop
from nearhop.kernels.dense import matmul, rounded_products
from nearhop.nn import GCN


def rounded(array):
    return array.astype(jnp.bfloat16).astype(float)


@pytest.mark.parametrize("rows", [5, 300])
def test_a_product_and_its_gradients_round_their_operands_and_not_their_sums(rows):
    rng = np.random.default_rng(0)
    x, w, g = (rng.standard_normal(s, np.float32) for s in ((rows, 9), (9, 4), (rows, 4)))

    @jax.jit
    def all_three(x, w, g):
        out, back = jax.vjp(matmul, x, w)
        return out, *back(g)

    with rounded_products(True):
        found = all_three(x, w, g)
    for got, (a, b) in zip(found, ((x, w), (g, w.T), (x.T, g)), strict=True):
        assert got.dtype == np.float32
        np.testing.assert_allclose(got, rounded(a) @ rounded(b), atol=5e-5)
    np.testing.assert_allclose(all_three(x, w, g)[0], x.astype(float) @ w, atol=1e-5)


def test_a_stack_of_products_is_rounded_too():
    x, w = np.random.default_rng(0).standard_normal((2, 3, 8, 8), np.float32)
    with rounded_products(True):
        np.testing.assert_allclose(matmul(x, w), rounded(x) @ rounded(w), atol=1e-5)


def test_a_layer_inside_a_message_stays_float32():
    x, w = np.random.default_rng(0).standard_normal((2, 2, 2), np.float32)
    adj = nearhop.adjacency([0, 1], [1, 0], 2, kernel="jit")
    with rounded_products(True):
        found = adj.propagate(lambda src, dst, _: matmul(src * dst, w), x, x)
    np.testing.assert_allclose(found, (x * x[::-1]) @ w, atol=1e-6)


class Mine(GCN):
    """A subclass is tried pruned before it is trusted."""


@pytest.mark.parametrize(
    "way",
    [{"prune": "both"}, {"sampler": nearhop.Neighbors((3, 3), 512)}],
    ids=["whole", "sampled"],
)
def test_bfloat16_trains_close_to_float32(way):
    graph = nearhop.load("demo")
    exact, rough = (
        nearhop.fit(Mine(graph.num_classes, hidden=8), graph, epochs=3, precision=name, **way)
        for name in ("float32", "bfloat16")
    )
    assert rough.losses != exact.losses
    np.testing.assert_allclose(rough.losses, exact.losses, rtol=0.01)
    assert {leaf.dtype.name for leaf in jax.tree.leaves(rough.params)} == {"float32"}

import flax.linen
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from nn import dense_layers as dense

import nearhop
from nearhop import nn
from nearhop.errors import NearhopError

KERNELS = ["xla", "jit"]
# The layer, its dense form, whether it is bipartite, and the width of its edge features.
CASES = {
    "gcn": (nn.GCNConv(3), dense.gcn, False, None),
    "gcn-wider-no-loops": (nn.GCNConv(9, self_loops=False), dense.gcn, False, None),
    "sage": (nn.SAGEConv(3), dense.sage, False, None),
    "sage-bipartite": (nn.SAGEConv(7), dense.sage, True, None),
    "gin": (nn.GINConv(3, hidden=7), dense.gin, False, None),
    "gin-trained-eps": (nn.GINConv(3, train_eps=True), dense.gin, False, None),
    "gin-bipartite": (nn.GINConv(3, eps=0.3), dense.gin, True, None),
    "gine": (nn.GINEConv(3), dense.gine, False, 5),
    "gine-narrow-edges": (nn.GINEConv(3, train_eps=True), dense.gine, True, 2),
    "gat": (nn.GATConv(3, heads=2), dense.gat, False, None),
    "gat-bipartite-mean": (nn.GATConv(3, heads=2, concat=False), dense.gat, True, None),
    "gatv2": (nn.GATv2Conv(3, heads=2), dense.gatv2, False, None),
    "gatv2-bipartite": (nn.GATv2Conv(4), dense.gatv2, True, None),
    "transformer": (nn.TransformerConv(3, heads=2), dense.transformer, False, None),
    "edge-conv": (nn.EdgeConv(3), dense.edge_conv, False, None),
    "gated": (nn.ResGatedGraphConv(3), dense.gated, True, None),
}


def block_of(edges, kernel="xla"):
    nodes = edges.shape if edges.shape[0] != edges.shape[1] else edges.shape[0]
    return nearhop.adjacency(edges.senders, edges.receivers, nodes, kernel=kernel)


def value_and_grads(function, *arguments):
    def both(*arguments):
        out, pull = jax.vjp(function, *arguments)
        return out, pull(jnp.asarray(dense.random_like(out, seed=1), out.dtype))

    return jax.device_get(jax.jit(both)(*arguments))


def in_float64(function, *arguments):
    with jax.enable_x64():
        return value_and_grads(function, *jax.tree.map(lambda a: a.astype(np.float64), arguments))


def assert_close(found, expected):
    def check(a, b):
        assert np.isfinite(a).all()
        np.testing.assert_allclose(a, b, rtol=1e-4, atol=2e-5)

    jax.tree.map(check, found, expected)


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients_match_the_dense_answer_on_both_kernels(name):
    layer, reference, bipartite, edge_width = CASES[name]
    edges = dense.awkward_edges(13, 8 if bipartite else 13)
    x = (np.empty((13, 5)), np.empty((8, 5))) if bipartite else np.empty((13, 5))
    extra = [np.empty((len(edges.senders), edge_width))] if edge_width else []
    x, extra = dense.random_like((x, extra), seed=2)
    params = dense.random_params(layer, x, block_of(edges), *extra)
    expected = in_float64(lambda p, x, e: reference(layer, p, x, edges, *e), params, x, extra)
    for kernel in KERNELS:
        block = block_of(edges, kernel)

        def apply(p, x, e, block=block):
            return layer.apply({"params": p}, x, block, *e)

        assert_close(value_and_grads(apply, params, x, extra), expected)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("self_loops", [True, False])
def test_weighted_gcn_has_gradients_for_its_weights_even_at_degree_zero(kernel, self_loops):
    layer, edges = nn.GCNConv(3, self_loops), dense.awkward_edges()
    block, x = block_of(edges, kernel), dense.random_like(np.empty((13, 5)))
    weights = np.linspace(0.5, 2, len(edges.senders), dtype=np.float32)
    arguments = dense.random_params(layer, x, block), x, weights
    assert_close(
        value_and_grads(
            lambda p, x, w: layer.apply({"params": p}, x, block.with_weights(w)), *arguments
        ),
        in_float64(lambda p, x, w: dense.gcn(layer, p, x, edges, w), *arguments),
    )


def test_linear_can_be_called_inside_a_generated_message():
    class Summed(flax.linen.Module):
        @flax.linen.compact
        def __call__(self, x, block):
            linear = nn.Linear(3, name="linear")
            return block.propagate(lambda x_j, x_i, _: linear(x_j * x_i), x, x)

    edges, x = dense.awkward_edges(), dense.random_like(np.empty((13, 5)))
    block = block_of(edges, "jit")
    params = dense.random_params(Summed(), x, block)

    def expected(p, x):
        return jnp.einsum("ij,ijf->if", edges.matrix(), dense.linear(p["linear"], x * x[:, None]))

    assert_close(
        value_and_grads(lambda p, x: Summed().apply({"params": p}, x, block), params, x),
        in_float64(expected, params, x),
    )


def identity_gcn(block, x):
    params = {"linear": {"kernel": jnp.ones((1, 1))}, "bias": jnp.zeros(1)}
    return nn.GCNConv(1).apply({"params": params}, x[:, None], block)[:, 0]


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    ("senders", "receivers", "x", "expected", "gradient"),
    [
        ([0, 0, 1], [0, 1, 0], [1, 3], [2, 2], [1, 1]),
        ([0, 0], [1, 2], [1, 2, 4], [1, 1.7071, 2.7071], [2.4142, 0.5, 0.5]),
        (
            [0, 1, 1, 2],
            [1, 0, 2, 1],
            [1, 2, 4],
            [1.3165, 2.7079, 2.8165],
            [0.9082, 1.1498, 0.9082],
        ),
    ],
)
def test_gcn_on_small_graphs(kernel, senders, receivers, x, expected, gradient):
    block = nearhop.adjacency(np.array(senders), np.array(receivers), len(x), kernel=kernel)

    def total(x):
        out = identity_gcn(block, x)
        return out.sum(), out

    found_gradient, found = jax.jit(jax.grad(total, has_aux=True))(np.float32(x))
    np.testing.assert_allclose(found, expected, atol=1e-4)
    np.testing.assert_allclose(found_gradient, gradient, atol=1e-4)


def test_gcn_refuses_a_negative_degree():
    block = nearhop.adjacency(np.array([0]), np.array([1]), 2).with_weights(np.float32([-3]))
    with pytest.raises(NearhopError, match="degree"):
        identity_gcn(block, jnp.ones(2))


def test_gcn_refuses_a_known_negative_degree_inside_jit():
    def run(x):
        return identity_gcn(nearhop.adjacency([1], [0], 2).with_weights([-3.0]).reverse(), x)

    with pytest.raises(NearhopError, match="degree"):
        jax.eval_shape(run, jnp.ones(2))


def identity_gat(block, x, source=0.0, key=None, **settings):
    """Heads that all carry x unchanged, with logits `leaky_relu(source * x_j[0])`."""
    width, heads = dense.ends(x)[0].shape[1], settings.get("heads", 1)
    linear = {"kernel": np.tile(np.eye(width, dtype=np.float32), heads)}
    params = {
        "linear": linear,
        "linear_dst": linear,
        "attention_src": np.tile(source * np.eye(1, width, dtype=np.float32), (heads, 1)),
        "attention_dst": np.zeros((heads, width), np.float32),
        "bias": np.zeros(heads * width, np.float32),
    }

    def apply(x, block, key):
        rngs = {} if key is None else {"dropout": key}
        layer = nn.GATConv(width, **settings)
        return layer.apply({"params": params}, x, block, train=bool(rngs), rngs=rngs)

    return np.asarray(jax.jit(apply)(x, block, key))


@pytest.mark.parametrize("kernel", KERNELS)
def test_attention_without_edges_keeps_the_self_term(kernel):
    none, x = np.zeros(0, int), np.float32([[1], [2], [3]])
    block = nearhop.adjacency(none, none, 3, kernel=kernel)
    np.testing.assert_allclose(identity_gat(block, x), x)
    np.testing.assert_array_equal(identity_gat(block, x, self_loops=False), 0 * x)


@pytest.mark.parametrize("kernel", KERNELS)
def test_attention_is_stable_for_large_logits(kernel):
    block = nearhop.adjacency(np.arange(4), np.array([0, 0, 1, 1]), (4, 2), kernel=kernel)
    x = np.float32([[2, 1], [0, 0], [1000, 1], [1000, 0]])
    out = identity_gat(block, (x, x[:2]), source=1.0)
    np.testing.assert_allclose(out[:, 1], [0.8808, 0.5], atol=1e-4)


@pytest.mark.parametrize("kernel", KERNELS)
def test_attention_invents_no_loops_on_a_bipartite_block(kernel):
    block = nearhop.adjacency(np.array([1]), np.array([0]), (2, 3), kernel=kernel)
    out = identity_gat(block, (np.float32([[5], [7]]), np.ones((3, 1), np.float32)))
    np.testing.assert_allclose(out[:, 0], [7, 0, 0])


def test_attention_dropout_masks_each_edge_loop_and_head_apart_on_both_kernels():
    # Each node hears itself (1) and its predecessor (2, or the other way round), equally weighted.
    nodes, rate = 2000, 0.25
    ring, x = np.arange(nodes), np.float32(1 + np.arange(nodes) % 2)[:, None]
    outs = [
        identity_gat(
            nearhop.adjacency(np.roll(ring, 1), ring, nodes, kernel=kernel),
            x,
            key=jax.random.key(0),
            heads=2,
            dropout=rate,
        )
        for kernel in KERNELS
    ]
    np.testing.assert_allclose(*outs, atol=1e-6)
    kept = outs[0] * 2 * (1 - rate)
    np.testing.assert_allclose(kept, kept.round(), atol=1e-5)
    bits = np.hstack([kept.round() % 2, kept.round() // 2])
    np.testing.assert_allclose(bits.mean(0), 1 - rate, atol=0.04)
    np.testing.assert_allclose(np.corrcoef(bits.T), np.eye(4), atol=0.09)


@pytest.mark.parametrize(
    ("layer", "arguments", "message"),
    [
        (nn.GCNConv(2), [(np.ones((13, 2)),) * 2], "one set of nodes"),
        (nn.SAGEConv(2), [np.ones(13)], r"needs \(13, width\)"),
        (nn.GATConv(2), [(np.ones((13, 2)), np.ones((4, 2)))], "each receiver"),
        (nn.GINEConv(2), [np.ones((13, 2)), None], "needs edge features"),
        (nn.GINConv(2), [(np.ones((13, 2)), np.ones((13, 3)))], "one width"),
        (nn.EdgeConv(2), [(np.ones((13, 2)), np.ones((13, 1)))], "one width"),
    ],
)
def test_unusable_features_are_refused(layer, arguments, message):
    x, *rest = arguments
    with pytest.raises(NearhopError, match=message):
        dense.random_params(layer, x, block_of(dense.awkward_edges()), *rest)


@pytest.mark.parametrize("layer", [nn.GCNConv(2), nn.Dropout(0.5), nn.BatchNorm()], ids=range(3))
def test_all_the_blocks_in_place_of_one_are_refused(layer):
    with pytest.raises(NearhopError, match=r"blocks\[i\]"):
        layer.init(jax.random.key(0), np.ones((2, 2)), [nearhop.adjacency([0], [1], 2)])


@pytest.mark.parametrize(
    ("layer", "arguments"),
    [(nn.GCNConv, (16, 7)), (nn.BatchNorm, (64,)), (nn.BatchNorm, (False,)), (nn.LayerNorm, (64,))],
)
def test_an_input_width_is_not_taken_for_a_setting(layer, arguments):
    with pytest.raises(NearhopError, match="comes from"):
        layer(*arguments)


def test_project_refuses_shapes_that_do_not_multiply():
    with pytest.raises(NearhopError, match="a matrix of"):
        nearhop.adjacency([0], [1], 2).project(np.ones((2, 3)), np.ones(3))

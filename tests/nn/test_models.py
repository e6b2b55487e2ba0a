import jax
import numpy as np
import pytest
from nn import dense_layers as dense

import nearhop
from nearhop import nn
from nearhop.errors import NearhopError

EDGES = dense.awkward_edges()
X = dense.random_like(np.empty((13, 5)), seed=3)


@pytest.fixture(scope="module")
def block():
    return nearhop.adjacency(EDGES.senders, EDGES.receivers, 13, kernel="xla")


@pytest.mark.parametrize(
    ("model", "reference", "layers"),
    [
        (nn.GCN(3, hidden=8), dense.gcn, [nn.GCNConv(8), nn.GCNConv(3)]),
        (nn.SAGE(3, layers=1), dense.sage, [nn.SAGEConv(3)]),
        (nn.GIN(3, hidden=8), dense.gin, [nn.GINConv(8), nn.GINConv(3)]),
        (nn.GAT(3, hidden=8), dense.gat, [nn.GATConv(2, 4), nn.GATConv(3, 1)]),
        (
            nn.GATv2(3, hidden=8, heads=2, output_heads=3),
            dense.gatv2,
            [nn.GATv2Conv(4, 2), nn.GATv2Conv(3, 3, concat=False)],
        ),
    ],
)
def test_a_default_model_is_its_layers_with_relu_between(block, model, reference, layers):
    blocks = [block] * model.hops
    params = dense.random_params(model, X, blocks)
    assert set(params) == {f"conv_{i}" for i in range(len(layers))}

    def expected(x):
        for i, layer in enumerate(layers):
            x = reference(layer, params[f"conv_{i}"], jax.nn.relu(x) if i else x, EDGES)
        return x

    found = jax.jit(model.apply)({"params": params}, X, blocks)
    np.testing.assert_allclose(found, jax.jit(expected)(X), rtol=1e-4, atol=1e-5)


def test_residuals_then_norm_then_activation(block):
    model = nn.SAGE(3, layers=3, hidden=8, residual=True, norm="layer", activation="tanh")
    p = dense.random_params(model, X, [block] * 3)

    def expected(x):
        for i in range(3):
            skip = x if i == 1 else x @ p[f"skip_{i}"]["kernel"]
            x = dense.sage(None, p[f"conv_{i}"], x, EDGES) + skip
            if i < 2:
                x = (x - x.mean(1, keepdims=True)) / (x.var(1, keepdims=True) + 1e-5) ** 0.5
                x = jax.numpy.tanh(x * p[f"norm_{i}"]["scale"] + p[f"norm_{i}"]["bias"])
        return x

    found = jax.jit(model.apply)({"params": p}, X, [block] * 3)
    np.testing.assert_allclose(found, jax.jit(expected)(X), rtol=1e-4, atol=1e-5)


def test_layer_by_layer_gives_the_whole_model_with_the_same_dropout(block):
    model = nn.GAT(3, hidden=8, input_dropout=0.2, attention_dropout=0.2)
    variables = {"params": dense.random_params(model, X, [block] * 2)}

    @jax.jit
    def three_ways(x):
        rngs = {"dropout": jax.random.key(1, impl="philox2x32")}
        h = x
        for i in range(2):
            h = model.apply(variables, i, h, block, train=True, rngs=rngs, method="layer")
        return h, *(model.apply(variables, x, [block] * 2, train=t, rngs=rngs) for t in (1, 0))

    by_layer, whole, evaluated = three_ways(X)
    np.testing.assert_allclose(by_layer, whole, atol=1e-6)
    assert not np.allclose(whole, evaluated, atol=1e-2)


def test_the_gradient_through_relu_and_dropout_matches_finite_differences(block):
    model = nn.SAGE(3, hidden=8, dropout=0.3)
    variables = {"params": dense.random_params(model, X, [block] * 2)}
    x, direction = np.float64(X), np.float64(dense.random_like(X, seed=4))

    @jax.jit
    @jax.value_and_grad
    def total(x):
        rngs = {"dropout": jax.random.key(1, impl="philox2x32")}
        return model.apply(variables, x, [block] * 2, train=True, rngs=rngs).sum()

    with jax.enable_x64():
        before, slope = jax.device_get(total(x))
        after, _ = jax.device_get(total(x + 1e-7 * direction))
    assert (slope * direction).sum() == pytest.approx((after - before) / 1e-7, rel=1e-5)


def test_only_batch_norm_couples_rows():
    assert [nn.GCN(2, norm=n).couples_rows for n in ("none", "batch", "layer")] == [0, 1, 0]
    assert not nn.GCN(2, layers=1, norm="batch").couples_rows


@pytest.mark.parametrize(
    "setting",
    [
        {"hidden": 30},
        {"hidden": 0},
        {"heads": 0},
        {"output_heads": 1.5},
        {"layers": 0},
        {"outputs": None},
        {"norm": "group"},
        {"activation": "step"},
        {"dropout": 1.0},
        {"input_dropout": -0.1},
        {"attention_dropout": 2},
    ],
    ids=str,
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(NearhopError, match=f"^{next(iter(setting))} is"):
        nn.GAT(**{"outputs": 3, **setting})


def test_a_model_needs_a_block_for_each_layer(block):
    for blocks in (block, [block]):
        with pytest.raises(NearhopError, match=r"\[adjacency\] \* 2"):
            nn.GCN(3).init(jax.random.key(0), X, blocks)

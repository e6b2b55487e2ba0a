import jax
import numpy as np
import pytest
from nn.stub_block import Rows

from nearhop.nn import BatchNorm, LayerNorm

X = np.random.default_rng(0).normal(3, 0.01, (7, 4)).astype(np.float32)
PARAMS = {"scale": np.float32([1, 2, 3, 4]), "bias": np.float32([0, 1, 0, -1])}


def normalised(x, mean, var):
    return (x - mean) / np.sqrt(var + 1e-5) * PARAMS["scale"] + PARAMS["bias"]


@pytest.mark.parametrize("padding", [0, 3])
def test_batch_norm_trains_on_real_rows_and_evaluates_on_running_statistics(padding):
    x = np.concatenate([X, np.full((padding, 4), 1e3, np.float32)])
    block = Rows(np.arange(len(x)), np.arange(len(x)) < 7)
    variables = {**BatchNorm().init(jax.random.key(0), x, block, True), "params": PARAMS}
    out, updates = BatchNorm().apply(variables, x, block, train=True, mutable="batch_stats")
    exact = X.astype(np.float64)
    np.testing.assert_allclose(out[:7], normalised(exact, exact.mean(0), exact.var(0)), atol=1e-3)

    mean, var = 0.1 * exact.mean(0), 0.9 + 0.1 * exact.var(0, ddof=1)
    np.testing.assert_allclose(updates["batch_stats"]["mean"], mean, rtol=1e-6)
    np.testing.assert_allclose(updates["batch_stats"]["var"], var, rtol=3e-7)
    out = BatchNorm().apply({**variables, **updates}, x, block, use_running_average=True)
    np.testing.assert_allclose(out[:7], normalised(exact, mean, var), rtol=1e-5)


def test_batch_norm_of_one_node_stays_finite():
    block = Rows.of([0])
    variables = BatchNorm().init(jax.random.key(0), X[:1], block, False)
    results = BatchNorm().apply(variables, X[:1], block, True, mutable="batch_stats")
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(results))


def test_layer_norm_is_accurate_far_from_zero():
    exact = X.astype(np.float64)
    expected = normalised(exact, exact.mean(1, keepdims=True), exact.var(1, keepdims=True))
    np.testing.assert_allclose(LayerNorm().apply({"params": PARAMS}, X), expected, atol=1e-3)

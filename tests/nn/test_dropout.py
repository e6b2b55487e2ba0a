import flax.linen
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from nn.stub_block import Rows

from nearhop.errors import NearhopError
from nearhop.nn import Dropout

NODES, WIDTH = 4096, 64
BLOCK = Rows.of(np.arange(NODES))


class TwoLayers(flax.linen.Module):
    rate: float

    @flax.linen.compact
    def __call__(self, x, block):
        return jnp.stack([Dropout(self.rate)(x, block, True) for _ in range(2)])


def dropped(rate, steps=1, block=BLOCK, shape=(NODES, WIDTH), impl="philox2x32"):
    """Ones after dropout, as (steps, layers, *shape)."""

    def step(number):
        key = jax.random.fold_in(jax.random.key(0, impl=impl), number)
        return TwoLayers(rate).apply({}, jnp.ones(shape), block, rngs={"dropout": key})

    return np.asarray(jax.jit(jax.vmap(step))(np.arange(steps)))


@pytest.mark.parametrize(("rate", "impl"), [(0.1, "threefry2x32"), (0.5, "philox2x32")])
def test_masks_are_unbiased_and_independent_along_every_axis(rate, impl):
    out = dropped(rate, steps=6, impl=impl)
    np.testing.assert_allclose(np.unique(out), [0, 1 / (1 - rate)], rtol=1e-6)
    z = ((out > 0) - (1 - rate)) / np.sqrt(rate * (1 - rate))
    assert abs(z.mean()) < 5 / np.sqrt(z.size)
    for axis in range(4):  # steps, layers, nodes, columns
        series = np.moveaxis(z, axis, 0).reshape(z.shape[axis], -1)[:512]
        scores = series @ series.T / np.sqrt(series.shape[1])
        assert abs(scores[np.triu_indices(len(scores), 1)]).max() < 6
    # Agreement in pairs would miss a hash that is a product of a row's and a column's bit.
    squares = z[..., ::2, ::2] * z[..., 1::2, ::2] * z[..., ::2, 1::2] * z[..., 1::2, 1::2]
    assert abs(squares.mean()) < 5 / np.sqrt(squares.size)
    assert (z.sum(-1) / np.sqrt(WIDTH)).var() == pytest.approx(1, abs=0.03)


def test_a_mask_follows_the_node_for_sender_and_receiver_rows():
    whole, ids = dropped(0.5), np.array([900, 3, 77, 4095, 12])
    block = Rows(jnp.asarray(ids), np.ones(2, bool))
    np.testing.assert_array_equal(dropped(0.5, 1, block, (5, WIDTH)), whole[:, :, ids])
    by_head = dropped(0.5, 1, block, (2, 4, WIDTH // 4))
    np.testing.assert_array_equal(by_head.reshape(1, 2, 2, WIDTH), whole[:, :, ids[:2]])


def test_every_spelling_of_the_mode():
    x, rngs = jnp.ones((NODES, 2)), {"dropout": jax.random.key(0)}
    assert Dropout(0.5).apply({}, x, BLOCK, False) is x
    assert Dropout(0.5).apply({}, x, BLOCK, deterministic=True) is x
    assert Dropout(0.5, deterministic=True).apply({}, x, BLOCK) is x
    assert Dropout(0.0).apply({}, x, BLOCK, train=True) is x
    assert not Dropout(0.5).apply({}, x, BLOCK, deterministic=False, rngs=rngs).all()
    for unclear in ({}, {"train": True, "deterministic": True}):
        with pytest.raises(NearhopError, match="train=train"):
            Dropout(0.5).apply({}, x, BLOCK, **unclear)


def test_bad_rates_and_rows_are_refused():
    for rate in (-0.1, 1, float("nan"), "0.5"):
        with pytest.raises(NearhopError, match="probability"):
            Dropout(rate)
    with pytest.raises(NearhopError, match="a row for each"):
        Dropout(0.5).apply({}, jnp.ones((3, 2)), BLOCK, True)

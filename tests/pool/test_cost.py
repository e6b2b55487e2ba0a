"""The cost model against sums done by hand. The fabric moves a byte a microsecond."""

import jax
import numpy as np
import pytest
from jax import lax

from nearhop.errors import NearhopError
from nearhop.pool.alone import Alone
from nearhop.pool.cost import Fabric, network_seconds
from nearhop.pool.mesh import AXIS

FABRIC, ROWS = Fabric(gigabits=0.008, microseconds=10), np.ones((8, 25), np.float32)  # 800 bytes


def swap(x, a, b):
    return lax.ppermute(x, AXIS, [(a, b), (b, a)])


@pytest.mark.parametrize(
    ("function", "microseconds"),
    [
        (lambda x: lax.all_to_all(x, AXIS, 0, 0, tiled=True), 7 * 10 + 700),
        (lambda x: lax.psum(x, AXIS), 6 * 10 + 2 * 700),
        (lambda x: lax.psum_scatter(x, AXIS), 3 * 10 + 700),
        (jax.jit(lambda x: 2 * lax.all_gather(x, AXIS)), 3 * 10 + 7 * 800),
        (lambda x: (swap(x, 0, 1), swap(x, 2, 3)), 810),
        (lambda x: (swap(x, 0, 1), swap(x, 1, 2)), 2 * 810),
        (lambda x: x + lax.axis_index(AXIS), 0),
    ],
)
def test_collectives_are_priced_and_a_device_runs_without_them(function, microseconds):
    alone = Alone(function, 8)
    traced, shapes = jax.make_jaxpr(alone, return_shape=True)(ROWS)
    seconds = network_seconds(alone.collectives(traced.eqns), 8, FABRIC)
    assert seconds == pytest.approx(microseconds / 1e6)
    real = jax.make_jaxpr(function, axis_env=[(AXIS, 8)])(ROWS)
    assert [s.shape for s in jax.tree.leaves(shapes)] == [a.shape for a in real.out_avals]


def test_what_cannot_be_priced_is_refused():
    with pytest.raises(NearhopError, match="cannot be projected"):
        Alone(lambda x: lax.fori_loop(0, 3, lambda _, x: lax.psum(x, AXIS), x), 2)(ROWS)
    with pytest.raises(NearhopError, match="bandwidth above 0"):
        Fabric(0, 1)


def test_a_link_that_takes_turns_needs_twice_as_long_for_the_bytes():
    assert Fabric(0.008, 10, duplex=False).seconds(800) == pytest.approx((10 + 1600) / 1e6)

"""The pool's functions on their own, against NumPy."""

from itertools import product

import jax
import numpy as np
import pytest

import nearhop
from nearhop.pool import Pool, gather, on_each, share
from nearhop.pool.cover import covered_on_the_left
from nearhop.pool.mesh import pool_mesh, spread
from nearhop.pool.schedule import schedule


def test_the_cover_is_as_small_as_any():
    for left, right in np.random.default_rng(0).integers(5, size=(30, 2, 9)):
        pulled = covered_on_the_left(left, right)
        sets = (np.array(chosen)[left] for chosen in product((False, True), repeat=5))
        least = min(len({*left[raw]}) + len({*right[~raw]}) for raw in sets)
        assert len({*left[pulled]}) + len({*right[~pulled]}) == least


@pytest.mark.parametrize("devices", [2, 5])
def test_skewed_messages_arrive_with_little_padding(devices):
    sizes = (np.random.default_rng(0).pareto(1, (devices, devices)) * 200).astype(int)
    np.fill_diagonal(sizes, 0)
    sources, destinations = np.divmod(np.repeat(np.arange(devices**2), sizes.ravel()), devices)
    found, sent, received = schedule(sources, destinations, devices)
    buffers, mesh = np.zeros((devices, found.slots), np.int32), pool_mesh(devices)
    buffers[sources, sent] = rows = np.arange(len(sources)) + 1
    arrived = jax.jit(on_each(found.send, mesh))(spread(mesh, buffers.__getitem__))
    assert (np.asarray(arrived)[destinations, received] == rows).all()
    assert found.rows_sent < 1.3 * len(rows)


@pytest.mark.parametrize("exchange", ["auto", "push", "pull"])
def test_reducers_merge_exactly_with_ties_and_empty_rows(exchange):
    ring = np.arange(6)
    ends = np.r_[ring, ring, 0, 0], np.r_[(ring + 1) % 6, (ring - 1) % 6, 6, 6]
    x = np.float32([[*range(8)], [-5] * 8]).T
    shared = share(nearhop.Graph(*ends, 8, x), Pool(4, "hash", exchange))

    def reduce(inputs):
        x, block = inputs
        run = {name: nearhop.aggregate(block, x, name) for name in ("sum", "mean", "max")}
        run["ties"] = jax.grad(lambda x: nearhop.aggregate(block, x, "max")[:, 1].sum())(x)
        hot = nearhop.propagate(block, lambda s, *_: (-200 * s[1], s), x, reduce="softmax")
        return run | {"softmax": hot}

    found = jax.jit(on_each(reduce, shared.mesh))((shared.x, shared.blocks[0]))
    found = shared.nodes.collect(found)
    assert found["sum"][:, 0].tolist() == [6, 2, 4, 6, 8, 4, 0, 0]
    assert found["max"].T.tolist() == [[5, 2, 3, 4, 5, 4, 0, 0], [-5] * 7 + [0]]
    assert found["ties"][:, 1].tolist() == [2, 1, 1, 1, 1, 1, 0, 0]
    for name in ("mean", "softmax"):
        np.testing.assert_allclose(found[name], found["sum"] / 2, rtol=1e-6)


def test_rows_are_gathered_by_id_with_gradients():
    x = np.arange(20, dtype=np.float32).reshape(10, 2) + 1
    shared = share(nearhop.Graph(np.array([0]), np.array([1]), 10, x), Pool(3, "hash"))
    ids = np.array([[9, 0, 0, -1], [4, 5, 6, 7], [0, -1, -1, 3]], np.int32)

    def rows(inputs, places):
        found, pull = jax.vjp(lambda own: gather(own, places, inputs[1]), inputs[0])
        return found, *pull(jax.numpy.ones_like(found))

    pooled = shared.x, spread(shared.mesh, ids.__getitem__)
    found, uses = jax.jit(on_each(rows, shared.mesh))(pooled, shared.nodes.places)
    np.testing.assert_array_equal(found, x[ids] * (ids >= 0)[..., None])
    assert (np.bincount(ids[ids >= 0]) == shared.nodes.collect(uses).T).all()

"""Rows of a pooled array by node id, for ids that are known only inside the step."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from nearhop.pool.link import take
from nearhop.pool.mesh import AXIS


def gather(own: Any, places: jax.Array, ids: jax.Array, capacity: int | None = None) -> Any:
    """On every device at once: the rows of the nodes `ids`, wherever they live, with gradients.

    Args:
        own: This device's entry of a pooled pytree.
        places: `Shards.places`, the same on every device.
        ids: This device's requests, a vector. A negative id asks for nothing, and gets zeros.
        capacity: The most rows that any device asks of any one other, by default `len(ids)`.
            Each pair exchanges that many. A request beyond it gets NaN, or an integer's extreme.
    """
    devices, here = jax.lax.axis_size(AXIS), jax.lax.axis_index(AXIS)
    capacity = max(len(ids) if capacity is None else capacity, 1)
    owners, rows = jnp.divmod(take(jnp.asarray(places), ids), len(jax.tree.leaves(own)[0]))
    remote = (ids >= 0) & (owners != here)

    queues = jnp.where(remote, owners, devices)
    order = jnp.argsort(queues)
    turns = jnp.arange(len(ids)) - jnp.searchsorted(queues[order], queues[order])
    turns = jnp.zeros_like(turns).at[order].set(turns, unique_indices=True)
    slots = jnp.where(remote & (turns < capacity), owners * capacity + turns, devices * capacity)

    def swap(buffer: jax.Array) -> jax.Array:
        return jax.lax.all_to_all(buffer, AXIS, 0, 0, tiled=True)

    def rows_of(array: jax.Array) -> jax.Array:
        def where(mask: jax.Array, chosen: jax.Array, other: Any) -> jax.Array:
            return jnp.where(mask.reshape(-1, *[1] * (array.ndim - 1)), chosen, other)

        answers = swap(take(array, asked)).at[slots].get(mode="fill")
        return where(remote, answers, where(ids >= 0, take(array, rows), array.dtype.type(0)))

    with jax.named_scope("exchange"):
        asked = swap(jnp.zeros(devices * capacity, np.int32).at[slots].set(rows, mode="drop"))
        return jax.tree.map(rows_of, own)

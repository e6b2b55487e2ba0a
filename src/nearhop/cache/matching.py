"""PBR: matching two batches' node ids on the device, through a table from node to slot.

There is no sorting and no search: one scatter and one gather, each parallel over the ids.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike


@partial(jax.jit, static_argnames="num_nodes")
def match(previous: jax.Array, current: jax.Array, num_nodes: int) -> jax.Array:
    """For each id of `current`, its place in `previous`, or -1 if it is not there.

    The ids in `previous` are distinct. One outside `range(num_nodes)` is padding, and matches none.
    """
    places = jnp.arange(len(previous), dtype=np.int32)
    return find(record(jnp.full(num_nodes, -1, np.int32), previous, places), current)


def record(table: jax.Array, keys: jax.Array, values: ArrayLike) -> jax.Array:
    """`table` with `values` at `keys`, leaving out keys that are negative or too large."""
    return table.at[keys].set(values, mode="drop", wrap_negative_indices=False)


def find(table: jax.Array, keys: jax.Array) -> jax.Array:
    """`table[keys]`, and -1 for keys that are negative or too large."""
    return table.at[keys].get(mode="fill", fill_value=-1, wrap_negative_indices=False)

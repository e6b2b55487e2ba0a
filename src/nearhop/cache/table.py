"""A cache of feature rows: a pytree, and pure functions of it.

The table starts with the static rows. The other slots are the space that a batch needs anyway.
With reuse, a row stays in its slot until a batch that does not need it needs the room.
"""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from nearhop.cache.matching import find, record


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Directory:
    """Which node is in which slot. It needs no rows, so lookups can run ahead of training.

    Attributes:
        slots: For each node its slot, or -1.
        nodes: For each slot its node, or -1.
        static: How many slots, the first, never change.
        reuse: Whether the rows of earlier batches count as present.
    """

    slots: jax.Array
    nodes: jax.Array
    static: int = field(metadata={"static": True})
    reuse: bool = field(metadata={"static": True})


class Cache(NamedTuple):
    rows: jax.Array
    directory: Directory


class Lookup(NamedTuple):
    """After `write(rows, places, features[missing])`, the batch's features are `rows[slots]`.

    Attributes:
        slots: For each id its slot. Padding gets the first id's.
        missing: The ids whose rows must be fetched, and then -1.
        places: The slots that those go to, and then -1.
    """

    slots: Any
    missing: Any
    places: Any


def init(ids: jax.Array, rows: jax.Array, num_nodes: int, room: int, reuse: bool) -> Cache:
    """A cache that always has `rows`, of the nodes `ids`, and room for `room` more in a batch."""
    ids = jnp.asarray(ids, np.int32)
    slots = record(jnp.full(num_nodes, -1, np.int32), ids, jnp.arange(len(ids), dtype=np.int32))
    directory = Directory(slots, ids, len(ids), reuse)
    return Cache(padded(rows, len(ids) + room), with_slots(directory, len(ids) + room))


def lookup(directory: Directory, ids: jax.Array) -> tuple[Directory, Lookup]:
    """Give a slot to each of a batch's distinct `ids`, of which -1 is padding.

    The cache must have room for all those that are not static.
    """
    with jax.named_scope("transfer"):
        slots = find(directory.slots, ids)
        absent = (slots < 0) & (ids >= 0)
        every = jnp.arange(len(directory.nodes), dtype=np.int32)
        free = record(every >= directory.static, slots, False)
        missing, rank = _compacted(ids, absent, len(ids))
        places = jnp.where(missing >= 0, _compacted(every, free, len(ids))[0], -1)
        slots = jnp.where(absent, find(places, rank), slots)
        if directory.reuse:
            kept = record(directory.slots, find(directory.nodes, places), -1)
            nodes = record(directory.nodes, places, missing)
            directory = replace(directory, slots=record(kept, missing, places), nodes=nodes)
        return directory, Lookup(jnp.where(ids >= 0, slots, slots[0]), missing, places)


def write(rows: jax.Array, places: jax.Array, fetched: jax.Array) -> jax.Array:
    """Put `fetched` rows at `places`, of which -1 is padding. Donate `rows`, and none is moved."""
    with jax.named_scope("transfer"):
        return record(rows, places, fetched)


def with_slots(directory: Directory, count: int) -> Directory:
    """`directory` with empty slots added, to make `count`."""
    return replace(directory, nodes=padded(directory.nodes, count, -1))


def padded(rows: jax.Array, count: int, fill: int = 0) -> jax.Array:
    widths = [(0, count - len(rows))] + [(0, 0)] * (rows.ndim - 1)
    return jnp.pad(rows, widths, constant_values=fill)


def _compacted(values: jax.Array, wanted: jax.Array, size: int) -> tuple[jax.Array, jax.Array]:
    """The first `size` wanted values, padded with -1, and each one's place among them."""
    rank = jnp.where(wanted, wanted.cumsum(dtype=np.int32) - 1, -1)
    return record(jnp.full(size, -1, np.int32), rank, values), rank

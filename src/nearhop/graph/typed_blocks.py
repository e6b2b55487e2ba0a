"""What a model knows of a typed graph: its features, and a block for each layer.

The nodes of all types share one array of rows, in which a layer's receivers come first. All the
relations, or all the metapaths, are stacked into one bipartite `Block`. So one kernel call serves
them all, and the program does not grow with their number.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from nearhop.graph.block import Block

_STATIC = {"static": True}


def _sent(row: Any, *_: Any) -> Any:
    return row


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class DenseFeatures:
    """One type's features, with each node's row (past the end for padding) and id."""

    values: Any
    rows: Any
    ids: Any
    first_column: int = field(metadata=_STATIC)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class TypedFeatures:
    """One wide matrix with a row for each node, in which each type has columns of its own.

    A type's last column is 1, for its bias. A type without features has a column for each node.

    Attributes:
        entries: An edge from column to row for each entry that is stored by itself.
        values: Those entries, as edge data.
        keys: For each, the `entry_key` that dropout hashes, or 0 if it is not a feature.
        dense: The features that are too full to be stored in that way.
        widths: How many columns each type has, without its last.
        schema: A checksum of the types, widths and relations that parameters are laid out for.
    """

    entries: Block
    values: Any
    keys: Any
    dense: tuple[DenseFeatures, ...]
    widths: tuple[int, ...] = field(metadata=_STATIC)
    schema: int = field(metadata=_STATIC)


def entry_key(first: Any, second: Any) -> Any:
    """One uint32 for two ids. It takes NumPy's arrays or JAX's."""
    return first.astype("uint32") * np.uint32(0x9E3779B1) + second.astype("uint32") + 1


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Pairs:
    """A row for each (group, node) pair that occurs, in tiles that each hold one group.

    Attributes:
        inward: From the senders to those rows.
        outward: From those rows to the results.
        groups: Each tile's group.
    """

    inward: Block
    outward: Block
    groups: Any

    def through(self, x: jax.Array, transform: Callable[..., Any], stage: str) -> Any:
        """Average `x` into the pairs, transform them, and sum them into the results.

        `transform(tiles, groups)` maps (tiles, rows, width) to a pytree of (tiles, rows, ...).
        A profile counts the sum as `stage`.
        """
        rows = self.inward.propagate(_sent, x, reduce="mean")
        tiles = transform(rows.reshape(len(self.groups), -1, x.shape[1]), self.groups)
        flat = jax.tree.map(lambda part: part.reshape(len(rows), *part.shape[2:]), tiles)
        with jax.named_scope(stage):
            return self.outward.propagate(_sent, flat)


@dataclass(frozen=True, eq=False)
class _NodeRows:
    """The part of `Block` that concerns nodes, which `Dropout` and the norms read.

    Attributes:
        sender_ids: Each sender's number when the types are numbered one after another.
        axis: Under `shard_map`, the mesh axis along which the devices share the nodes.
    """

    sender_ids: Any
    receiver_mask: Any
    axis: str | None = field(metadata=_STATIC)

    @property
    def num_senders(self) -> int:
        return len(self.sender_ids)

    @property
    def num_receivers(self) -> int:
        return len(self.receiver_mask)

    @property
    def receiver_ids(self) -> jax.Array:
        return self.receiver_rows(self.sender_ids)

    def receiver_rows(self, x: Any) -> Any:
        return jax.tree.map(lambda rows: rows[: self.num_receivers], x)

    def count_nodes(self) -> jax.Array:
        return self._total(self.receiver_mask.sum())

    def mean_over_nodes(self, x: jax.Array) -> jax.Array:
        real = self.receiver_mask.reshape(-1, *[1] * (x.ndim - 1))
        return self._total(jnp.where(real, x, 0).sum(0)) / jnp.maximum(self.count_nodes(), 1)

    def with_constant(self, x: Any) -> Self:
        """Nothing is aggregated before the projection, so constant features change nothing."""
        return self

    def _total(self, part: jax.Array) -> jax.Array:
        return jax.lax.psum(part, self.axis) if self.axis else part


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class RelationBlock(_NodeRows):
    """All the relations. `pairs` are (relation, receiver), between senders and receivers."""

    pairs: Pairs
    num_relations: int = field(metadata=_STATIC)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Stems:
    """The stems of the instances: all of an instance's nodes but the last.

    Attributes:
        pairs: (position, node), between the senders and the stems. The positions of all the
            metapaths are numbered one after another.
        metapaths: Each position's metapath.
        later: For each position, how often each relation follows it in its metapath.
        lengths: Each metapath's number of nodes.
    """

    pairs: Pairs
    metapaths: tuple[int, ...] = field(metadata=_STATIC)
    later: tuple[tuple[int, ...], ...] = field(metadata=_STATIC)
    lengths: tuple[int, ...] = field(metadata=_STATIC)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class MetapathBlock(_NodeRows):
    """All the metapaths. The receivers are the target type's nodes.

    Attributes:
        edges: Into row `m * num_receivers + i` for metapath m and receiver i. They come from the
            stems or, without any, from row `m * num_senders + j` for sender j.
        keys: For each sender of `edges`, the id that dropout hashes.
    """

    edges: Block
    keys: Any
    stems: Stems | None
    num_metapaths: int = field(metadata=_STATIC)

"""Learnt embeddings in place of node features."""

from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from nearhop.graph.block import Block
from nearhop.nn.stack import Stack

TABLE = "node_embeddings"
"""The name of the table, beside the wrapped model's own parameters."""


class Embedded(nn.Module):
    """`model`, with row i of a learnt table as the features of node i. The given `x` is ignored.

    Rows are found by original id, so the result is the same however the graph is pruned, sampled
    or sharded. `model` keeps its parameters' names, and so runs alone with the table as its `x`.
    """

    model: nn.Module
    nodes: int
    width: int

    def setup(self) -> None:
        nn.share_scope(self, self.model)
        # Rows of about unit length keep the first dot products of a link task near 0.
        draw = nn.initializers.normal(self.width**-0.5, jnp.float32)
        self.table = self.param(TABLE, draw, (self.nodes, self.width))

    @property
    def hops(self) -> int | None:
        return getattr(self.model, "hops", None)

    @property
    def couples_rows(self) -> bool | None:
        return getattr(self.model, "couples_rows", None)

    @property
    def layers(self) -> Any:
        return getattr(self.model, "layers", None)

    @nn.nowrap
    def coupled_layers(self, train: bool) -> int:
        says = hasattr(self.model, "coupled_layers")
        return self.model.coupled_layers(train) if says else self.model.hops

    def rows(self, block: Block) -> jax.Array:
        """The embeddings of the block's senders. Padding may have any id."""
        return jnp.take(self.table, block.sender_ids, axis=0, mode="clip")

    def __call__(
        self, x: Any, blocks: Sequence[Block], *, edges: Any = None, train: bool = False
    ) -> jax.Array:
        return self.model(self.rows(blocks[0]), blocks, edges=edges, train=train)


class EmbeddedStack(Embedded):
    """An `Embedded` stack, which can still run one layer at a time."""

    def __call__(
        self, x: Any, blocks: Sequence[Block], *, edges: Any = None, train: bool = False
    ) -> jax.Array:
        for i, block in enumerate(blocks):
            x = self.layer(i, x, block, edges=edges, train=train)
        return x

    def layer(
        self, i: int, x: jax.Array, block: Block, *, edges: Any = None, train: bool = False
    ) -> jax.Array:
        return self.model.layer(i, x if i else self.rows(block), block, edges=edges, train=train)


def embedded(model: nn.Module, nodes: int, width: int) -> Embedded:
    only_chains_layers = type(model).__call__ is Stack.__call__
    return (EmbeddedStack if only_chains_layers else Embedded)(model, nodes, width)


def bare(model: nn.Module) -> nn.Module:
    """`model` without its embeddings, if it has any."""
    return model.model if isinstance(model, Embedded) else model

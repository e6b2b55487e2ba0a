"""The blocks of a padded sample, made inside the jitted step."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from nearhop.graph.block import Loops, Message
from nearhop.kernels.adjacency import Adjacency
from nearhop.kernels.layout import PADDING
from nearhop.kernels.senders import Senders
from nearhop.sampling.padding import Padded


class Features(NamedTuple):
    """A batch's features, which are `table[slots]`, or all of `table` if `slots` is None."""

    table: Any
    slots: Any


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Sampled(Adjacency):
    """A layer's sampled edges. Edge data has a row for each edge that any layer of the batch drew.

    Attributes:
        ids: Those edges' ids in the whole graph.
        first_edge: Where this layer's own start.
        later: The next layer's block.
        x, features: The first layer's input, and where its rows lie.
    """

    ids: Any = None
    first_edge: int = field(default=0, metadata={"static": True})
    later: "Sampled | None" = None
    x: Any = None
    features: Features | None = None

    @property
    def edge_ids(self) -> jax.Array:
        return self.ids

    def count_nodes(self) -> jax.Array:
        """A mean over nodes is one over the batch, as batch normalisation expects."""
        return self.receiver_mask.sum()

    def map_edges(
        self, function: Message, src: Any = None, dst: Any = None, edge: Any = None
    ) -> Any:
        """Also maps the edges that later layers drew, so that a model may hand them the result."""
        own = super().map_edges(function, src, dst, edge)
        if self.later is None:
            return own
        ends = (src, self.later.num_senders), (dst, self.later.num_receivers)
        src, dst = (jax.tree.map(lambda rows, n=n: rows[:n], data) for data, n in ends)
        later, first = self.later.map_edges(function, src, dst, edge), self.first_edge
        return jax.tree.map(lambda a, b: jnp.concatenate([a[:first], b[first:]]), later, own)

    def propagate(
        self,
        message: Message,
        src: Any = None,
        dst: Any = None,
        edge: Any = None,
        reduce: str = "sum",
        kernel: str = "auto",
        *,
        loops: Loops = None,
        loop_edge: Any = None,
    ) -> Any:
        """Messages of the features alone read them where they lie, which spares gathering them."""
        if self.features is None or loops or [*map(id, jax.tree.leaves(src))] != [id(self.x)]:
            options = {"loops": loops, "loop_edge": loop_edge}
            return super().propagate(message, src, dst, edge, reduce, kernel, **options)
        table, slots = self.features
        layout = self.by_receiver._replace(neighbours=_take(slots, self.by_receiver.neighbours))
        rows = Senders(_upto(len(table)), None, None, None)
        direct = Adjacency(layout, None, rows, self.num_edges, kernel=self.kernel)
        src = jax.tree.map(lambda _: table, src)
        return direct.propagate(message, src, dst, edge, reduce, kernel)


def inputs_of(
    padded: Padded, features: Features, facts: Senders, kernel: str
) -> tuple[jax.Array, tuple[Sampled, ...]]:
    """A model's `x` and `blocks`. `facts` are the whole graph's, by row."""
    blocks: list[Sampled] = []
    first_edge = 0
    counts = [len(hop.by_receiver.offsets) - 1 for hop in padded.hops] + [len(padded.nodes)]
    with jax.named_scope("subgraph_build"):
        for hop, receivers, senders in zip(padded.hops, counts, counts[1:], strict=False):
            slots, rows = len(hop.by_receiver.neighbours), padded.nodes[:senders]
            block = Sampled(
                hop.by_receiver._replace(order=_upto(receivers), edges=first_edge + _upto(slots)),
                hop.by_sender and hop.by_sender._replace(order=_upto(senders)),
                jax.tree.map(lambda fact, rows=rows: _take(fact, rows), facts),
                len(padded.edge_ids),
                padded.weights,
                live=hop.live,
                partial=True,
                kernel=kernel,
                ids=padded.edge_ids,
                first_edge=first_edge,
                later=blocks[0] if blocks else None,
            )
            blocks.insert(0, block)
            first_edge += slots - PADDING
    if features.slots is None:
        return features.table, tuple(blocks)
    with jax.named_scope("transfer"):
        x = _take(*features)
    return x, (replace(blocks[0], x=x, features=features), *blocks[1:])


def _upto(count: int) -> jax.Array:
    return jnp.arange(count, dtype=np.int32)


def _take(table: jax.Array, rows: jax.Array) -> jax.Array:
    return table.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)

"""The `Block` protocol: all that a layer knows of the graph."""

from collections.abc import Callable
from typing import Any, Literal, Protocol, Self, runtime_checkable

import jax

Message = Callable[[Any, Any, Any], Any]
"""`message(src, dst, edge)`: one edge's rows of three pytrees -> an array or a pytree of them."""

Loops = Literal["add", "missing", "replace"] | None
"""Self loops to add, at no cost in memory: one at every receiver ("add"), one only where the whole
graph has none ("missing"), or one at every receiver in place of the graph's own ("replace")."""


@runtime_checkable
class Block(Protocol):
    """The edges that one layer reads, from `num_senders` rows to `num_receivers` rows.

    Blocks are frozen pytrees. Sizes are capacities: a row outside `receiver_mask` is padding.
    Unless the block is bipartite, each receiver is also a sender (see `receiver_rows`).
    Edge data has a row for each edge of the whole graph, in the order given; on a pool, for each
    edge into the device's own nodes.
    """

    @property
    def num_senders(self) -> int: ...

    @property
    def num_receivers(self) -> int: ...

    @property
    def sender_ids(self) -> jax.Array:
        """Each sender's node id in the whole graph."""

    @property
    def receiver_ids(self) -> jax.Array:
        """Each receiver's node id in the whole graph."""

    @property
    def edge_ids(self) -> jax.Array:
        """The ids of the whole graph's edges, as edge data: pass them as `edge`."""

    @property
    def receiver_mask(self) -> jax.Array:
        """Which receivers are real nodes."""

    @property
    def weights(self) -> jax.Array | None:
        """The graph's edge weights, as edge data, or None. Nothing applies them implicitly."""

    def degrees(self, loops: Loops = None) -> jax.Array:
        """Each sender's in-degree in the whole graph: the sum of `weights`, else the edge count.

        An added self loop weighs 1. Raises `NearhopError` if a known degree is negative.
        """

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
        """Reduce `message` over each receiver's edges; see `nearhop.propagate`.

        With both `loops` and `edge`, `loop_edge` gives the added loops' edge data: a pytree like
        `edge`, with a row for each receiver.
        """

    def map_edges(
        self, function: Message, src: Any = None, dst: Any = None, edge: Any = None
    ) -> Any:
        """`function` of each edge, as edge data; see `nearhop.map_edges`."""

    def reverse(self) -> Self:
        """The same edges turned round, for reducing at the senders."""

    def transform(self, x: jax.Array, matrix: jax.Array) -> jax.Array:
        """`x @ matrix`, for `x` with a row for each sender. A pool may split it by columns."""

    def project(
        self,
        x: jax.Array,
        matrix: jax.Array,
        reduce: str = "sum",
        *,
        weights: jax.Array | None = None,
        scale: jax.Array | None = None,
        loops: Loops = None,
    ) -> jax.Array:
        """The sum or mean over each receiver's edges of `c * x[sender] @ matrix`.

        For an edge e from j to i, `c = weights[e] * scale[j] * scale[i]`; `scale` has a number for
        each sender, and an added loop weighs 1. The block multiplies before or after it
        aggregates, whichever is cheaper.
        """

    def receiver_rows(self, x: Any) -> Any:
        """The receivers' own rows of `x`, a pytree with a row for each sender."""

    def mean_over_nodes(self, x: jax.Array) -> jax.Array:
        """The mean of `x`, which has a row for each receiver, over the real ones."""

    def count_nodes(self) -> jax.Array:
        """How many rows `mean_over_nodes` averages."""

"""The pool's `Block`: one device's rows, and the routes to its neighbours on other devices."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp

from nearhop.errors import PartialBlockError
from nearhop.graph.block import Loops
from nearhop.kernels.adjacency import Adjacency
from nearhop.kernels.dataflow import EDGE, RECEIVER, SENDER
from nearhop.kernels.dense import matmul
from nearhop.kernels.derivative import EdgeLoop, Side, state_rows
from nearhop.kernels.staged import Pass
from nearhop.pool.columns import all_rows, split_columns, sum_to_owners
from nearhop.pool.mesh import AXIS
from nearhop.pool.near_data import Route, run_near_data


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class PoolBlock(Adjacency):
    """A `Block` for use on every device at once, along the axis `AXIS`.

    Its senders and receivers are the device's own nodes, its edge data has a row for each edge
    into them, and its layouts hold the edges between them. All are padded.

    Attributes:
        routes: The ways in which the other edges can be worked. Each call takes the cheapest.
        crossed: For SENDER and RECEIVER, which rows have such an edge.
        ids: Each row of edge data's edge in the whole graph.
        topology: For P3, the edges of all devices, between the senders of all devices.
    """

    routes: tuple[Route, ...] = ()
    crossed: dict[str, Any] = field(default_factory=dict)
    ids: Any = None
    topology: Adjacency | None = None

    @property
    def edge_ids(self) -> jax.Array:
        return self.ids

    def with_weights(self, weights: Any) -> Self:
        raise PartialBlockError("a pooled block keeps its weights; put them in the Graph")

    def reverse(self) -> Self:
        self._need_whole_graph("`reverse`")
        turned = replace(
            self,
            by_receiver=self._turned(),
            by_sender=self.by_receiver,
            routes=tuple(tuple(part.reverse() for part in route) for route in self.routes),
            crossed={SENDER: self.crossed[RECEIVER], RECEIVER: self.crossed[SENDER]},
            topology=None,
        )
        facts = self._nodes("reverse on a pool")
        one = jnp.ones((), facts.degrees.dtype)
        degrees = turned.propagate(lambda _, __, w: one if w is None else w, edge=self.weights)
        return replace(turned, senders=replace(facts, degrees=degrees, negative=()))

    def transform(self, x: jax.Array, matrix: jax.Array) -> jax.Array:
        if self.topology is None:
            return super().transform(x, matrix)
        return sum_to_owners(matmul(*split_columns(x, matrix)), self.num_senders)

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
        if self.topology is None:
            return super().project(x, matrix, reduce, weights=weights, scale=scale, loops=loops)
        columns, part = split_columns(x, matrix)
        whole = self.topology.with_constant(columns) if x is self.constant else self.topology
        factors = {"weights": all_rows(weights), "scale": all_rows(scale)}
        products = whole.project(columns, part, reduce, **factors, loops=loops)
        return sum_to_owners(products, self.num_receivers)

    def _aggregates_first(self, before: int, after: int) -> bool:
        return before < after if before != after else super()._aggregates_first(before, after)

    def _spare_columns(self, width: int) -> int:
        return 0  # they would be sent

    def _total(self, value: jax.Array) -> jax.Array:
        return jax.lax.psum(value, AXIS)

    def _pass(self, loop: EdgeLoop, sides: dict[str, Side], edge: Any) -> Pass:
        row_bytes = {
            scope: _bytes(node for node in loop.flow.inputs if scope in node.scopes)
            for scope in (SENDER, RECEIVER, EDGE)
        }
        if all(leaf is self.weights or leaf is self.ids for leaf in jax.tree.leaves(edge)):
            row_bytes[EDGE] = 0  # they never change, and so are sent once
        row_bytes[loop.yields] += _bytes(state_rows(loop))

        def cost(route: Route) -> int:
            links = (item for crossing in route for item in crossing.links.items())
            return sum(row_bytes[s] * link.schedule.rows_sent for s, link in links if link.schedule)

        used = super()._pass(loop, sides, edge).used
        return Pass(
            partial(run_near_data, loop, sides, min(self.routes, key=cost)),
            lambda end: None if (own := used(end)) is None else own | self.crossed[end],
        )


def _bytes(rows: Iterable[Any]) -> int:
    return sum(math.prod(row.shape) * row.dtype.itemsize for row in rows)

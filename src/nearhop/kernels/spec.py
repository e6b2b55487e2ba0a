"""What a back end is asked to do: one pass over the edges of a layout."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp

from nearhop.kernels.dataflow import Dataflow, Node
from nearhop.kernels.reducers import Reducer

ROW, NEIGHBOUR = "row", "neighbour"
"""A sweep's names for an edge's two ends. Its other inputs are EDGE or SHARED."""
RESULTS, SAVED, STATES = "results", "saved", "states"


@dataclass(frozen=True)
class Sweep:
    """Evaluate `flow` on each edge, and reduce, store or sum its outputs.

    The operands are a `Layout`, the loop table, and an array for each input of `flow`, which is
    converted to that input's type as it is read. Row r of the loop table is the (neighbour, edge
    row) of an edge to add to row r, or has neighbour -1.

    The results are the reducer's, a row for each row; then the mapped outputs, a row for each
    edge; then the remaining outputs, each summed over all edges.

    Attributes:
        reduced: How many outputs, the first, go to `reducer`. It is the sum if there are others.
        mapped: How many outputs, the next, are stored for each edge. Other edges' rows are 0.
        gives: The reducer's RESULTS, those and what is SAVED for its adjoint, or its STATES.
        loops: Whether to read the loop table.
        drop: Whether an added edge replaces those that have the same ends.
    """

    flow: Dataflow
    reducer: Reducer
    reduced: int
    mapped: int = 0
    gives: str = RESULTS
    loops: bool = False
    drop: bool = False

    @property
    def outputs(self) -> tuple[list[Node], list[Node], list[Node]]:
        """The reduced, the mapped and the summed outputs."""
        nodes, end = list(self.flow.outputs), self.reduced + self.mapped
        return nodes[: self.reduced], nodes[self.reduced : end], nodes[end:]

    def finish(self, state: object) -> list[jax.Array]:
        if self.gives == STATES:
            return [jnp.asarray(leaf) for leaf in jax.tree.leaves(state)]
        results, saved = self.reducer.finish(state)
        return results + saved if self.gives == SAVED else results

    @cached_property
    def state(self) -> Any:
        """The shapes of one row's state."""
        return jax.eval_shape(self.reducer.lift, [node.struct for node in self.outputs[0]])

    @cached_property
    def row_results(self) -> list[jax.ShapeDtypeStruct]:
        return jax.eval_shape(self.finish, self.state)

    def results(self, rows: int, edges: int) -> list[jax.ShapeDtypeStruct]:
        _, mapped, summed = self.outputs
        groups = ((rows,), self.row_results), ((edges,), mapped), ((), summed)
        return [
            jax.ShapeDtypeStruct(lead + value.shape, value.dtype)
            for lead, values in groups
            for value in values
        ]

    def __repr__(self) -> str:
        return f"Sweep({self.reducer.name})"

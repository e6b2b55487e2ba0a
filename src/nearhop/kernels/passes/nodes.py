"""The kinds of node that the passes make and look for."""

from dataclasses import dataclass, replace
from typing import Any

import jax

from nearhop.kernels.dataflow import RECEIVER, SENDER, SHARED, Node, trace
from nearhop.kernels.reducers import Reducer


def reduced(reducer: Reducer | None, value: Node, *logits: Node) -> Node:
    """`value` reduced over a receiver's edges, or kept for each edge if `reducer` is None."""
    params = {"scope": RECEIVER, "reducer": reducer}
    return Node("reduce", value.shape, value.dtype, (value, *logits), params)


def is_linear_reduction(node: Node) -> bool:
    return node.op == "reduce" and node.params["reducer"] and node.params["reducer"].linear


def home(node: Node) -> str | None:
    """SHARED, SENDER or RECEIVER if `node` can be computed without visiting edges, else None."""
    varying = node.scopes - {SHARED}
    if not varying:
        return SHARED
    return next(iter(varying)) if varying in ({SENDER}, {RECEIVER}) else None


@dataclass(frozen=True)
class LinearMap:
    """A product that contracts one axis of `data` with one axis of a shared `matrix`."""

    product: Node
    data_first: bool
    data: Node
    matrix: Node
    data_axis: int
    matrix_axis: int

    def of(self, data: Node, start: int = 0) -> Node:
        """The same map of other data, which may cover only the part of the axis from `start`."""
        matrix, stop = self.matrix, start + data.shape[self.data_axis]
        if stop - start < matrix.shape[self.matrix_axis]:
            matrix = trace(
                lambda m: jax.lax.slice_in_dim(m, start, stop, 1, self.matrix_axis), matrix
            )
        return replace(self.product, args=(data, matrix) if self.data_first else (matrix, data))


def as_linear_map(node: Node) -> LinearMap | None:
    if node.op != "dot_general" or any(arg.dtype != node.dtype for arg in node.args):
        return None
    contracted: Any
    contracted, batched = node.params["dimension_numbers"]
    shared = [home(arg) == SHARED for arg in node.args]
    if batched[0] or len(contracted[0]) != 1 or shared[0] == shared[1]:
        return None
    data, matrix = (0, 1) if shared[1] else (1, 0)
    axes = contracted[data][0], contracted[matrix][0]
    return LinearMap(node, shared[1], node.args[data], node.args[matrix], *axes)

"""The work that a kernel of ours does, which XLA cannot see inside a custom call.

It is written into the name of a scope round the call, and so reaches the compiled program, where
the profiler reads it. A scope changes no code, and no key of the compilation cache.
"""

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from nearhop.kernels.dataflow import EDGE, Node
from nearhop.kernels.layout import PADDING, Layout
from nearhop.kernels.moves import MOVES
from nearhop.kernels.spec import NEIGHBOUR, ROW, Sweep

_INDEX_BYTES = 4
_NO_ARITHMETIC = MOVES | {
    *("input", "constant", "iota", "convert_element_type", "bitcast_convert_type"),
    *("gather", "dynamic_slice", "select_n"),
}


class Declared(NamedTuple):
    """What one call of a "sweep" or a "product" does."""

    kernel: str
    flops: int
    bytes: int

    def scope(self) -> AbstractContextManager[Any]:
        return jax.named_scope(f"{self.kernel}_{self.flops}_flops_{self.bytes}_bytes")


def declared_in(name: str) -> Declared | None:
    """What the scopes in an operation's name declare."""
    found = re.search(r"\b(sweep|product)_(\d+)_flops_(\d+)_bytes\b", name)
    return Declared(found[1], int(found[2]), int(found[3])) if found else None


def product_cost(a: jax.Array, b: jax.Array, result: jax.ShapeDtypeStruct) -> Declared:
    """Of `a @ b` or `a.T @ b`. Zeros count, although the kernel may skip them."""
    moved = a.size + b.size + result.size
    return Declared("product", 2 * a.size * b.shape[1], moved * a.dtype.itemsize)


def sweep_cost(sweep: Sweep, layout: Layout, operands: Sequence[jax.Array]) -> Declared:
    """Every slot of `layout` counts as an edge, and reads its neighbour's row anew."""
    rows = len(layout.order)
    edges = len(layout.neighbours) - PADDING + rows * sweep.loops
    reduced, mapped, summed = sweep.outputs

    def repeats(node: Node) -> int:
        return edges if node.scopes & {NEIGHBOUR, EDGE} else rows if ROW in node.scopes else 1

    folded = sum(node.size for node in (*reduced, *summed))
    if sweep.reducer.name == "softmax":
        # A logit takes a maximum, a difference and an exponential, and a value its weight.
        folded += 3 * reduced[0].size + sum(node.size for node in reduced[1:])
    flops = edges * folded + sum(repeats(node) * _flops(node) for node in sweep.flow.nodes)

    inputs = zip(sweep.flow.inputs, operands, strict=True)
    read = sum(repeats(node) * node.size * array.dtype.itemsize for node, array in inputs)
    written = rows * _bytes(sweep.row_results) + edges * _bytes(mapped) + _bytes(summed)
    has_edge_data = bool(mapped) or any(EDGE in node.scopes for node in sweep.flow.inputs)
    indices = 2 * rows + edges * (1 + has_edge_data)
    return Declared("sweep", flops, read + written + _INDEX_BYTES * indices)


def _flops(node: Node) -> int:
    if node.op in _NO_ARITHMETIC or not jnp.issubdtype(node.dtype, jnp.floating):
        return 0
    if node.op == "dot_general":
        (contracted, _), _ = node.params["dimension_numbers"]
        return 2 * node.size * math.prod(node.args[0].shape[axis] for axis in contracted)
    return max([node.size, *(arg.size for arg in node.args)])


def _bytes(values: Iterable[Any]) -> int:
    return sum(value.size * value.dtype.itemsize for value in values)

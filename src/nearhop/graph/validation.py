"""Checks on a graph's arrays and on settings. Each error names what is wrong, and where."""

from collections.abc import Collection
from numbers import Integral
from typing import Any

import jax
import numpy as np

from nearhop.errors import NearhopError
from nearhop.graph.graph import EDGE_FIELDS, NODE_FIELDS, Graph

MAX_ID = 2**31 - 1


def is_traced(*trees: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def on_device(tree: Any) -> Any:
    """`jax.device_put`, but known arrays stay known inside `jit`, and so can still be checked."""
    with jax.ensure_compile_time_eval():
        return jax.device_put(tree)


def check_count(name: str, value: Any, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise NearhopError(f"{name} is {value!r}; give a whole number of at least {least}")


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise NearhopError(f"{name} is {value!r}; choose one of {', '.join(choices)}")


def check_edges(
    senders: Any, receivers: Any, num_senders: int, num_receivers: int, first_edge: int = 0
) -> None:
    """Require two integer vectors of one length, whose ids (unless traced) name existing nodes."""
    if senders.ndim != 1 or senders.shape != receivers.shape:
        raise NearhopError(
            f"senders and receivers have shapes {senders.shape} and {receivers.shape}; "
            "give two vectors with one entry for each edge"
        )
    for end, ids, count in (
        ("sender", senders, num_senders),
        ("receiver", receivers, num_receivers),
    ):
        if not 0 <= count <= MAX_ID:
            raise NearhopError(f"the number of nodes is {count}; it must be from 0 to {MAX_ID}")
        if ids.size and not np.issubdtype(ids.dtype, np.integer):
            raise NearhopError(f"{end}s have type {ids.dtype}; convert the node ids to integers")
        if ids.size and not is_traced(ids):
            ids = np.asarray(ids)
            if ids.min() < 0 or ids.max() >= count:
                edge = np.argmax((ids < 0) | (ids >= count))
                raise NearhopError(
                    f"edge {first_edge + edge} names {end} {ids[edge]}, but there are {count} "
                    "nodes, numbered from 0; correct the edge or the number of nodes"
                )


def check_rows(name: str, tree: Any, rows: int, of: str) -> None:
    """Require every array in `tree` to have `rows` rows, one for each `of`."""
    for leaf in jax.tree.leaves(tree):
        if isinstance(leaf, int | float):
            raise NearhopError(
                f"{name} holds the plain number {leaf}; give arrays, not numbers or lists of them, "
                f"with {rows} rows, one for each {of}"
            )
        if np.shape(leaf)[:1] != (rows,):
            raise NearhopError(
                f"{name} has shape {np.shape(leaf)}; it needs {rows} rows, one for each {of}"
            )


def check_finite(name: str, tree: Any, of: str, first_row: int = 0) -> None:
    """Refuse NaN and infinity. `first_row` numbers the first row, in a piece of a table."""
    for leaf in map(np.asarray, jax.tree.leaves(tree)):
        if not (np.issubdtype(leaf.dtype, np.number) or leaf.dtype in (bool, jax.numpy.bfloat16)):
            raise NearhopError(f"{name} has type {leaf.dtype}; give a dense array of numbers")
        # The extremes are finite only if everything is, and finding them allocates nothing.
        if leaf.size and not (np.isfinite(leaf.min()) and np.isfinite(leaf.max())):
            at = np.unravel_index(np.argmin(np.isfinite(leaf)), leaf.shape)
            column = f", column {at[1]}" if leaf.ndim > 1 else ""
            raise NearhopError(
                f"{name} is {leaf[at]} at {of} {first_row + at[0]}{column}; "
                "replace the values that are NaN or infinite"
            )


def check_graph(graph: Graph) -> None:
    """Require edges in range, a row for each node or edge in every field, and finite values."""
    check_edges(
        np.asarray(graph.senders), np.asarray(graph.receivers), graph.num_nodes, graph.num_nodes
    )
    for name in NODE_FIELDS:
        check_rows(name, getattr(graph, name), graph.num_nodes, "node")
    for name in EDGE_FIELDS:
        check_rows(name, getattr(graph, name), graph.num_edges, "edge")
    for name, of in (("x", "node"), ("edges", "edge"), ("weights", "edge")):
        check_finite(name, getattr(graph, name), of)

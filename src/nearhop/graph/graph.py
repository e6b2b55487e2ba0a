"""A graph and what is known about its nodes and edges."""

from dataclasses import dataclass, fields
from typing import Any

import jax
import numpy as np

MASKS = ("train_mask", "val_mask", "test_mask")
NODE_FIELDS = ("x", "y", *MASKS)
EDGE_FIELDS = ("weights", "edges")


@dataclass(frozen=True, eq=False)
class Graph:
    """Directed edges `senders[e] -> receivers[e]` among `num_nodes` nodes, with their data.

    Arrays are NumPy's or JAX's, and are taken as given: an undirected graph lists both directions.
    Change a field with `dataclasses.replace`.

    Attributes:
        x: Node features, a row for each node.
        y: Node labels. A vector of integers holds classes, numbered from 0, with -1 for
            unlabelled. A matrix of 0 and 1 holds several labels for each node, with a row of -1
            for unlabelled. Floats are values to regress, with NaN for unlabelled.
        train_mask, val_mask, test_mask: A boolean for each node.
        edges: Edge features, a row for each edge. A model receives them as `edges`.
        weights: A number for each edge, which GCN scales and normalises by.
        globals, n_node, n_edge: For a batch of graphs, each one's features and sizes, as in jraph.
        notes: What was done to the graph as it was read, a sentence each.
        node_ids: The user's own id of each node, if not its number: a NumPy vector of int64, or
            of `str` objects. Like the names below, it stays on the host under `jit`.
        classes: The name of each class, or of each column of a matrix of labels.
        columns: The name of each column of `x`.
    """

    senders: Any
    receivers: Any
    num_nodes: int
    x: Any = None
    y: Any = None
    train_mask: Any = None
    val_mask: Any = None
    test_mask: Any = None
    edges: Any = None
    weights: Any = None
    globals: Any = None
    n_node: Any = None
    n_edge: Any = None
    notes: tuple[str, ...] = ()
    node_ids: np.ndarray | None = None
    classes: tuple[str, ...] | None = None
    columns: tuple[str, ...] | None = None

    @property
    def num_edges(self) -> int:
        return 0 if self.senders is None else len(self.senders)

    @property
    def num_classes(self) -> int:
        """One more than the largest label or, if a node has several labels, their number."""
        several = self.y.ndim == 2 and self.y.shape[1] > 1
        return int(self.y.shape[1] if several else self.y.max() + 1)


@dataclass(frozen=True, eq=False)
class _Ids:
    """Node ids as part of a pytree's structure, which has to be hashed and compared."""

    values: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Ids) and (
            self.values is other.values or np.array_equal(self.values, other.values)
        )

    def __hash__(self) -> int:
        return hash(np.shape(self.values))


_STATIC = ("num_nodes", "notes", "classes", "columns")
_ARRAYS = tuple(field.name for field in fields(Graph) if field.name not in (*_STATIC, "node_ids"))


def _flatten(graph: Graph) -> tuple[list[tuple[Any, Any]], tuple[Any, ...]]:
    arrays = [(jax.tree_util.GetAttrKey(name), getattr(graph, name)) for name in _ARRAYS]
    return arrays, (_Ids(graph.node_ids), *(getattr(graph, name) for name in _STATIC))


def _unflatten(static: tuple[Any, ...], arrays: Any) -> Graph:
    ids, *others = static
    values = zip((*_ARRAYS, *_STATIC), (*arrays, *others), strict=True)
    return Graph(**dict(values), node_ids=ids.values)


jax.tree_util.register_pytree_with_keys(Graph, _flatten, _unflatten)

"""A graph and what is known about its nodes and edges."""

from dataclasses import dataclass, field
from typing import Any

import jax


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Graph:
    """Directed edges `senders[e] -> receivers[e]` among `num_nodes` nodes, with their data.

    Arrays are NumPy's or JAX's, and are taken as given: an undirected graph lists both directions.
    Change a field with `dataclasses.replace`.

    Attributes:
        x: Node features, a row for each node.
        y: Node labels. Classes are numbered from 0, and -1 means unlabelled.
        train_mask, val_mask, test_mask: A boolean for each node.
        edges: Edge features, a row for each edge. A model receives them as `edges`.
        weights: A number for each edge, which GCN scales and normalises by.
        globals, n_node, n_edge: For a batch of graphs, each one's features and sizes, as in jraph.
        notes: What was done to the graph as it was read, a sentence each.
    """

    senders: Any
    receivers: Any
    num_nodes: int = field(metadata={"static": True})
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
    notes: tuple[str, ...] = field(default=(), metadata={"static": True})

    @property
    def num_edges(self) -> int:
        return 0 if self.senders is None else len(self.senders)

    @property
    def num_classes(self) -> int:
        """One more than the largest label."""
        return int(self.y.max()) + 1

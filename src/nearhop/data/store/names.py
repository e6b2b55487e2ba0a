"""The user's own names for a graph's nodes, classes and columns, as a store keeps them."""

import json
from dataclasses import dataclass

import numpy as np

from nearhop.errors import NearhopError
from nearhop.graph.graph import Graph


@dataclass(frozen=True)
class Names:
    """`user_ids` is int64, or else the bytes of a JSON list of strings."""

    user_ids: np.ndarray | None = None
    classes: tuple[str, ...] | None = None
    columns: tuple[str, ...] | None = None


def names_of(graph: Graph) -> Names:
    ids = None if graph.node_ids is None else np.asarray(graph.node_ids)
    if ids is not None and ids.shape != (graph.num_nodes,):
        raise NearhopError(f"node_ids has shape {ids.shape}; give one id for each node")
    if ids is not None and np.can_cast(ids.dtype, np.int64):
        ids = ids.astype(np.int64)
    elif ids is not None:
        ids = np.frombuffer(json.dumps(list(map(str, ids.tolist()))).encode(), np.uint8)
    return Names(ids, graph.classes, graph.columns)


def decoded_ids(stored: np.ndarray) -> np.ndarray:
    """`Graph.node_ids` from `Names.user_ids`."""
    return stored if stored.dtype == np.int64 else np.array(json.loads(stored.tobytes()), object)

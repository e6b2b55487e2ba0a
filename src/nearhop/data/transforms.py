"""Changes to a valid graph, made on the host. Each returns a new graph and adds to its notes."""

from dataclasses import replace

import jax
import numpy as np

from nearhop.data.splits import redraw_split, with_split
from nearhop.errors import NearhopError
from nearhop.graph.graph import Graph

__all__ = ["normalize_rows", "redraw_split", "undirected", "with_split"]

MADE_UNDIRECTED = "Made the graph undirected"


def normalize_rows(graph: Graph) -> Graph:
    """x[i] / sum_j |x[i, j]|. A row of zeros stays as it is."""
    if getattr(graph.x, "ndim", None) != 2:
        raise NearhopError("normalising rows needs x as one matrix; add it, or do not normalise")
    x = np.asarray(graph.x)
    x = x.astype(np.promote_types(x.dtype, np.float32), copy=False)
    total = np.abs(x).sum(axis=1, keepdims=True)
    note = "Scaled each node's features so that their absolute values sum to 1."
    return replace(graph, x=x / np.where(total > 0, total, 1), notes=(*graph.notes, note))


def undirected(graph: Graph) -> Graph:
    """List each edge once in each direction, without self loops, by sender and then receiver.

    A direction that was given keeps its first weight and features; an added one copies the other's.
    """
    if graph.n_edge is not None and len(graph.n_edge) > 1:
        raise NearhopError("this is a batch of graphs; change each one's edges before batching")
    senders, receivers = np.asarray(graph.senders), np.asarray(graph.receivers)
    # A pair is one integer, with the sender in its upper half. Loops become -1, and sort first.
    halves = np.empty((2, len(senders), 2), "<i4")
    halves[0, :, 0], halves[0, :, 1] = receivers, senders
    halves[1, :, 0], halves[1, :, 1] = senders, receivers
    loops = np.flatnonzero(senders == receivers)
    halves[:, loops] = -1
    pairs = halves.view("<i8").ravel()
    data = graph.edges, graph.weights
    if jax.tree.leaves(data):
        pairs, first = np.unique(pairs, return_index=True)
        origin = first[pairs >= 0] % max(len(senders), 1)
        pairs, data = pairs[pairs >= 0], jax.tree.map(lambda rows: np.asarray(rows)[origin], data)
    else:
        pairs.sort()  # Many times quicker than np.unique.
        pairs = pairs[2 * len(loops) :]
        is_new = np.ones(len(pairs), bool)
        np.not_equal(pairs[1:], pairs[:-1], out=is_new[1:])
        pairs = pairs[is_new]
    note = (
        f"{MADE_UNDIRECTED}, without duplicates or self loops: {graph.num_edges:,} edges "
        f"({len(loops):,} of them loops) became {len(pairs):,}."
    )
    return replace(
        graph,
        senders=pairs.view("<i4")[1::2].astype(np.int32),
        receivers=pairs.view("<i4")[::2].astype(np.int32),
        edges=data[0],
        weights=data[1],
        n_edge=None if graph.n_edge is None else np.full_like(graph.n_edge, len(pairs)),
        notes=(*graph.notes, note),
    )

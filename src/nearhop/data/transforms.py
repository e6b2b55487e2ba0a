"""Changes to a valid graph, made on the host. Each returns a new graph and adds to its notes."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from nearhop.errors import NearhopError
from nearhop.graph.graph import Graph


def normalize_rows(graph: Graph) -> Graph:
    """x[i] / sum_j |x[i, j]|. A row of zeros stays as it is."""
    if getattr(graph.x, "ndim", None) != 2:
        raise NearhopError("normalising rows needs x as one matrix; add it, or do not normalise")
    x = np.asarray(graph.x)
    x = x.astype(np.promote_types(x.dtype, np.float32), copy=False)
    total = np.abs(x).sum(axis=1, keepdims=True)
    note = "Scaled each node's features so that their absolute values sum to 1."
    return replace(graph, x=x / np.where(total > 0, total, 1), notes=(*graph.notes, note))


def redraw_split(graph: Graph, train_fraction: float, seed: int) -> Graph:
    """Train on a random share of the labelled nodes; validate and test on half of the rest each.

    With one seed, a smaller training set is part of every larger one.
    """
    if getattr(graph.y, "ndim", None) != 1:
        raise NearhopError("drawing a split needs a label for each node; add them in y")
    labelled = np.random.default_rng(seed).permutation(np.flatnonzero(np.asarray(graph.y) >= 0))
    count = max(round(train_fraction * len(labelled)), 1)
    parts = [labelled[:count], *np.array_split(labelled[count:], 2)]
    train, val, test = (np.isin(np.arange(graph.num_nodes), part) for part in parts)
    note = (
        f"Drew a new split from seed {seed}: {train.sum():,} training, {val.sum():,} validation "
        f"and {test.sum():,} test nodes."
    )
    notes = (*graph.notes, note)
    return replace(graph, train_mask=train, val_mask=val, test_mask=test, notes=notes)


def undirected(graph: Graph) -> Graph:
    """List each edge once in each direction, without self loops, by sender and then receiver.

    A direction that was given keeps its first weight and features; an added one copies the other's.
    """
    senders, receivers = np.asarray(graph.senders), np.asarray(graph.receivers)
    kept = np.flatnonzero(senders != receivers)
    senders, receivers = senders[kept], receivers[kept]
    result = _distinct(
        graph, np.r_[senders, receivers], np.r_[receivers, senders], np.r_[kept, kept]
    )
    note = (
        f"Made the graph undirected, without duplicates or self loops: {graph.num_edges:,} edges "
        f"({graph.num_edges - len(kept):,} of them loops) became {result.num_edges:,}."
    )
    return replace(result, notes=(*graph.notes, note))


def _distinct(graph: Graph, senders: Any, receivers: Any, origin: np.ndarray) -> Graph:
    """`graph` with the distinct pairs as its edges. Pair e has the data of edge `origin[e]`."""
    if graph.n_edge is not None and len(graph.n_edge) > 1:
        raise NearhopError("this is a batch of graphs; change each one's edges before batching")
    pairs = np.asarray(senders, np.int64) << 32 | np.asarray(receivers, np.int64)
    data = graph.edges, graph.weights
    if jax.tree.leaves(data):
        pairs, first = np.unique(pairs, return_index=True)
        data = jax.tree.map(lambda leaf: np.asarray(leaf)[origin[first]], data)
    else:
        pairs.sort()  # Many times quicker than np.unique.
        pairs = pairs[np.diff(pairs, prepend=-1) != 0]
    return replace(
        graph,
        senders=(pairs >> 32).astype(np.int32),
        receivers=(pairs & 0xFFFFFFFF).astype(np.int32),
        edges=data[0],
        weights=data[1],
        n_edge=None if graph.n_edge is None else np.full_like(graph.n_edge, len(pairs)),
    )

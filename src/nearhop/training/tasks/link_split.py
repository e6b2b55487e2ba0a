"""Hold out some of a graph's links, and draw pairs of unlinked nodes to compare them with."""

from dataclasses import dataclass, replace

import jax
import numpy as np

from nearhop.errors import NearhopError
from nearhop.graph.graph import Graph


@dataclass(frozen=True, eq=False)
class LinkSplit:
    """Pairs of distinct nodes, each a row (smaller id, larger id). None is in two of the arrays.

    Attributes:
        graph: The graph without any edge between the nodes of a `val` or `test` pair.
        val_negatives, test_negatives: Pairs with no edge in the original graph, as many as the
            links if there are enough.
    """

    graph: Graph
    train: np.ndarray
    val: np.ndarray
    test: np.ndarray
    val_negatives: np.ndarray
    test_negatives: np.ndarray


def split_links(graph: Graph, val: float, test: float, seed: int) -> LinkSplit:
    """Hold out the shares `val` and `test` of the links of a valid graph.

    A link is a pair of nodes with an edge in either direction, so the split depends on neither the
    edges' order, their direction nor their duplicates. A share above 0 gets at least one link.
    """
    keys = _keys(np.asarray(graph.senders), np.asarray(graph.receivers))
    links = _distinct(keys[np.asarray(graph.senders) != np.asarray(graph.receivers)])
    counts = [max(round(share * len(links)), share > 0) for share in (val, test)]
    if (held := sum(counts)) >= len(links):
        raise NearhopError(
            f"the graph has {len(links)} links, and holding out {held} leaves none to train on; "
            "give a graph with more edges, or hold out smaller shares"
        )
    rng = np.random.default_rng(seed)
    chosen = rng.choice(len(links), held, replace=False)
    negatives = _unlinked(links, graph.num_nodes, held, rng)
    if len(negatives) < np.count_nonzero(counts):
        raise NearhopError(
            f"the graph has {len(negatives)} pairs of nodes that are not linked, too few to score "
            "held-out links against; give a graph that is not complete"
        )
    first = counts[0]
    if len(negatives) < held and all(counts):
        first = np.clip(first * len(negatives) // held, 1, len(negatives) - 1)
    parts = np.delete(links, chosen), *np.split(links[chosen], counts[:1])
    return LinkSplit(
        _with_edges(graph, ~_among(keys, np.sort(links[chosen]))),
        *(_pairs(np.sort(part)) for part in (*parts, *np.split(negatives, [first]))),
    )


def _unlinked(links: np.ndarray, nodes: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` distinct pairs outside `links`, or all that there are, uniformly and shuffled."""
    if nodes * (nodes - 1) // 2 <= 2 * (len(links) + count):
        found = _keys(*np.triu_indices(nodes, 1))
        found = found[~_among(found, links)]
    else:  # At least half of all draws are new and unlinked.
        found = links[:0]
        while len(found) < count:
            ends = rng.integers(nodes, size=(2, 2 * (count - len(found))))
            found = _distinct(np.concatenate([found, _keys(*ends[:, ends[0] != ends[1]])]))
            found = found[~_among(found, links)]
    return rng.permutation(found)[:count]


def _keys(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """One number for each pair, whichever way round it is."""
    return np.minimum(one, other).astype(np.int64) << 32 | np.maximum(one, other).astype(np.int64)


def _pairs(keys: np.ndarray) -> np.ndarray:
    return np.stack([keys >> 32, keys & 0xFFFFFFFF], axis=1).astype(np.int32)


def _distinct(keys: np.ndarray) -> np.ndarray:
    keys = np.sort(keys)  # Many times quicker than np.unique.
    return keys[np.diff(keys, prepend=-1) != 0]


def _among(keys: np.ndarray, ascending: np.ndarray) -> np.ndarray:
    return np.append(ascending, -1)[np.searchsorted(ascending, keys)] == keys


def _with_edges(graph: Graph, kept: np.ndarray) -> Graph:
    fields = {name: getattr(graph, name) for name in ("senders", "receivers", "edges", "weights")}
    fields = jax.tree.map(lambda rows: np.asarray(rows)[kept], fields)
    n_edge = None if graph.n_edge is None else np.array([kept.sum()])
    return replace(graph, **fields, n_edge=n_edge)

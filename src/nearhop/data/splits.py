"""Drawing the nodes to train, validate and test on. Only labelled nodes take part."""

from dataclasses import replace

import numpy as np

from nearhop.data.source import Source
from nearhop.errors import NearhopError
from nearhop.graph.graph import MASKS, Graph

DRAWN = "Drew a "
"""How the note about a drawn split starts."""


def with_split(graph: Graph, seed: int = 0) -> Graph:
    """Give a graph that has labels and no mask a 60/20/20 split, of each class if it has classes.

    A class of one node goes to training. A seed other than 0 also replaces a split drawn earlier.
    """
    masked = any(getattr(graph, name) is not None for name in MASKS)
    replaced = seed and any(note.startswith(DRAWN) for note in graph.notes)
    if graph.y is None or (masked and not replaced):
        return graph
    y, nodes = np.asarray(graph.y), _shuffled_labelled(graph, seed)
    stratified = y.ndim == 1 and y.dtype.kind != "f"
    strata = y[nodes] if stratified else np.zeros(len(nodes), int)
    nodes = nodes[np.argsort(strata, kind="stable")]
    sizes = np.unique(strata, return_counts=True)[1]
    rank = np.arange(len(nodes)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    part = np.digitize((rank + 0.5) / np.repeat(sizes, sizes), [0.6, 0.8])
    kind = "stratified 60/20/20" if stratified else "60/20/20"
    return _masked(graph, [nodes[part == i] for i in range(3)], f"{kind} split from seed {seed}")


def source_with_split(source: Source) -> Source:
    """As `with_split`, reading only the labels."""
    if "y" not in source.arrays or any(name in source.arrays for name in MASKS):
        return source
    no_edges = np.empty(0, np.int32)
    split = with_split(
        Graph(no_edges, no_edges, source.num_nodes, y=source.rows("y"), notes=source.notes)
    )
    masks = {name: getattr(split, name) for name in MASKS}
    return replace(source, arrays={**source.arrays, **masks}, notes=split.notes)


def redraw_split(graph: Graph, train_fraction: float, seed: int) -> Graph:
    """Train on a random share of the labelled nodes; validate and test on half of the rest each.

    With one seed, a smaller training set is part of every larger one.
    """
    if graph.y is None:
        raise NearhopError("drawing a split needs a label for each node; add them in y")
    nodes = _shuffled_labelled(graph, seed)
    count = max(round(train_fraction * len(nodes)), 1)
    parts = [nodes[:count], *np.array_split(nodes[count:], 2)]
    return _masked(graph, parts, f"new split from seed {seed}")


def _shuffled_labelled(graph: Graph, seed: int) -> np.ndarray:
    y = np.asarray(graph.y)
    known = ~np.isnan(y) if y.dtype.kind == "f" else y >= 0
    labelled = np.flatnonzero(known.any(axis=tuple(range(1, y.ndim))))
    return np.random.default_rng(seed).permutation(labelled)


def _masked(graph: Graph, parts: list[np.ndarray], what: str) -> Graph:
    train, val, test = (np.bincount(part, minlength=graph.num_nodes) > 0 for part in parts)
    note = (
        f"{DRAWN}{what}: {train.sum():,} training, {val.sum():,} validation "
        f"and {test.sum():,} test nodes."
    )
    notes = (*(kept for kept in graph.notes if not kept.startswith(DRAWN)), note)
    return replace(graph, train_mask=train, val_mask=val, test_mask=test, notes=notes)

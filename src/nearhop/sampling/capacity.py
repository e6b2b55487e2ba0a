"""The few fixed sizes that samples are padded to, so that a new batch compiles nothing."""

from collections.abc import Iterable, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from nearhop.sampling.sampler import Sample
from nearhop.sampling.topology import Topology

# Spare rows cost dense products, and spare edges next to nothing.
_NODE_DEVIATIONS, _EDGE_DEVIATIONS = 4, 8
_SPARE = 16


class Capacity(NamedTuple):
    """Room for the seeds and then for the nodes reached by each hop, and for each hop's edges."""

    nodes: tuple[int, ...]
    edges: tuple[int, ...]


def needed(sample: Sample) -> Capacity:
    """The smallest capacity that holds `sample`."""
    nodes = len(sample.hops[0].offsets) - 1, *(hop.reached for hop in sample.hops)
    return Capacity(nodes, tuple(len(hop.senders) for hop in sample.hops))


def usual_capacity(trials: Iterable[Sample], graph: Topology) -> Capacity:
    """Room for nearly every sample that is drawn as the `trials` were."""

    def room(sizes: Sequence[tuple[int, ...]], deviations: int) -> np.ndarray:
        spread = np.std(sizes, 0)
        return np.mean(sizes, 0) + deviations * spread + _SPARE * (spread > 0)

    nodes, edges = zip(*map(needed, trials), strict=True)
    return _within(graph, room(nodes, _NODE_DEVIATIONS), room(edges, _EDGE_DEVIATIONS))


def holding(samples: Sequence[Sample], usual: Capacity, graph: Topology) -> Capacity:
    """`usual`, or the first that holds all of `samples` when it grows by 1/8, 1/4, 1/2, 1, 2, ...

    Padding sways rounding. So the choice depends on no earlier batch, and a resumed run repeats it.
    """
    nodes, edges = (np.max(sizes, 0) for sizes in zip(*map(needed, samples), strict=True))
    capacity, growth = usual, (1 + 2.0**step for step in count(-3))
    while (nodes > capacity.nodes).any() or (edges > capacity.edges).any():
        factor = next(growth)
        capacity = _within(graph, *(np.add(sizes, _SPARE) * factor for sizes in usual))
    return capacity


def _within(graph: Topology, nodes: np.ndarray, edges: np.ndarray) -> Capacity:
    nodes = np.minimum(np.maximum.accumulate(nodes), graph.num_nodes)
    edges = np.minimum(edges, len(graph.senders))
    return Capacity(*(tuple(np.ceil(sizes).astype(int).tolist()) for sizes in (nodes, edges)))

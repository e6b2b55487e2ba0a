"""Uniform neighbour sampling without replacement."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearhop.errors import NearhopError
from nearhop.sampling import loops
from nearhop.sampling.topology import Topology


class Hop(NamedTuple):
    """The edges drawn at one hop. Its receivers and its senders are prefixes of `Sample.nodes`.

    Attributes:
        offsets: Receiver i drew the edges `offsets[i]:offsets[i + 1]`.
        senders: Each edge's sender, as a place in `Sample.nodes`.
        slots: Each edge's slot in the topology.
        edge_ids: Each edge's id in the whole graph.
        reached: How many nodes this hop and the earlier ones reach.
    """

    offsets: np.ndarray
    senders: np.ndarray
    slots: np.ndarray
    edge_ids: np.ndarray
    reached: int


class Sample(NamedTuple):
    """A batch's neighbourhood.

    Attributes:
        nodes: The distinct rows of the topology that were reached, seeds first, then hop by hop.
        seeds: The place in `nodes` of each seed, in the shape that they were given in.
        hops: The seeds' hop first, so the last one is the first layer's.
    """

    nodes: np.ndarray
    seeds: np.ndarray
    hops: tuple[Hop, ...]


class Sampler:
    """At each hop, every node reached so far draws up to `fanout[hop]` of its edges; -1 is all.

    A node's draw is a hash of (key, hop, its id). It depends on no other node, so the samples of
    the parts of a batch together are the sample of the whole. Threads may share one sampler.
    """

    def __init__(self, topology: Topology) -> None:
        self.topology = Topology(*map(loops.frozen, topology))
        self._own = threading.local()

    def __call__(self, seeds: np.ndarray, fanout: Sequence[int], key: Sequence[int] = ()) -> Sample:
        """Sample round the rows `seeds`, which may repeat. `key` is, say, (seed, step)."""
        graph, seeds = self.topology, self._checked(seeds)
        keys = np.random.SeedSequence([*key, len(key)]).generate_state(len(fanout), np.uint64)
        # The thread's table is out on loan: if this call fails, the next one makes a clean one.
        places = vars(self._own).pop("places", None)
        places = np.full(graph.num_nodes, -1, np.int32) if places is None else places
        nodes, hops = _extended(np.empty(0, np.int32), seeds.reshape(-1), places), []
        for count, hop_key in zip(fanout, keys, strict=True):
            offsets, slots = self.draw(nodes, count, hop_key)
            senders, edge_ids = (
                a.take(slots, mode="clip") for a in (graph.senders, graph.edge_ids)
            )
            nodes = _extended(nodes, senders, places)
            hops.append(Hop(offsets, senders, slots, edge_ids, len(nodes)))
        places[nodes] = -1
        self._own.places = places
        return Sample(nodes, seeds, tuple(hops))

    def draw(
        self, rows: np.ndarray, fanout: int = -1, key: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """One hop from valid int32 `rows`, not renumbered: `Hop.offsets` and `Hop.slots`."""
        spans, offsets = np.empty((len(rows), 2), np.int64), np.empty(len(rows) + 1, np.int64)
        loops.locate(self.topology.offsets, rows, int(fanout), spans, offsets)
        slots, ids = np.empty(offsets[-1], np.int64), self.topology.node_ids.take(rows, mode="clip")
        loops.draw(spans, offsets, ids, np.uint64(key), slots)
        return offsets, slots

    def spread(self, values: np.ndarray) -> np.ndarray:
        """For each row, the sum of `values` over the receivers of the edges that it sends."""
        sums = np.zeros(self.topology.num_nodes)
        loops.spread(*self.topology[:2], values.astype(np.float64), sums)
        return sums

    def _checked(self, seeds: np.ndarray) -> np.ndarray:
        seeds, nodes = np.asarray(seeds), self.topology.num_nodes
        if seeds.size and (seeds.dtype.kind not in "iu" or seeds.min() < 0 or seeds.max() >= nodes):
            raise NearhopError(f"the seeds must be node ids, whole numbers from 0 to {nodes - 1}")
        return seeds.astype(np.int32, order="C")


def _extended(nodes: np.ndarray, rows: np.ndarray, places: np.ndarray) -> np.ndarray:
    """`nodes`, and then the new ones of `rows`, which are replaced by their places."""
    found = np.empty(min(len(nodes) + len(rows), len(places)) + 1, np.int32)
    found[: len(nodes)] = nodes
    return found[: loops.number(rows, places, found, len(nodes))]

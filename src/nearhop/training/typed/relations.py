"""The blocks of a model that reads relations: of every node, or of those near some targets."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nearhop.graph.typed import TypedGraph
from nearhop.graph.typed_blocks import RelationBlock
from nearhop.training.batch import Batch
from nearhop.training.loop import Kept
from nearhop.training.typed.nodes import Nodes, number_nodes
from nearhop.training.typed.placement import Placement


class Hops(NamedTuple):
    """What a model reads, from its last layer back to its first.

    Attributes:
        counts: Hop h goes from `nodes[: counts[h + 1]]` to `nodes[: counts[h]]`.
        edges: The ids of each hop's edges.
    """

    nodes: np.ndarray
    counts: list[int]
    edges: list[np.ndarray]


@dataclass(frozen=True)
class Relations:
    """All the relations' edges in one list, and the (relation, receiver) pairs that occur.

    Attributes:
        pairs: Each edge's pair.
        relations, receivers: Each pair's.
    """

    nodes: Nodes
    count: int
    senders: np.ndarray
    pairs: np.ndarray
    relations: np.ndarray
    receivers: np.ndarray

    def everything(self, layers: int) -> Hops:
        """Every node at every layer but the last, which gives only the target type."""
        nodes, edges = np.arange(self.nodes.count, dtype=np.int32), np.arange(len(self.senders))
        last = self.edges_into(nodes[: self.nodes.targets], 0)
        counts = [self.nodes.targets, *[len(nodes)] * layers]
        return Hops(nodes, counts, [last, *[edges] * (layers - 1)])

    def near(
        self, targets: np.ndarray, layers: int, choose: Callable[..., np.ndarray] | None = None
    ) -> Hops:
        """What reaches `targets` by the edges `choose(receivers, hop)`, by default all."""
        nodes, edges = np.unique(targets).astype(np.int32), []
        counts = [len(nodes)]
        for hop in range(layers):
            edges.append((choose or self.edges_into)(nodes, hop))
            new = np.zeros(self.nodes.count, bool)
            new[self.senders[edges[-1]]], new[nodes] = True, False
            nodes = np.append(nodes, np.flatnonzero(new).astype(np.int32))
            counts.append(len(nodes))
        return Hops(nodes, counts, edges)

    def edges_into(self, nodes: np.ndarray, hop: int) -> np.ndarray:
        return np.flatnonzero(np.isin(self.receivers, nodes, kind="table")[self.pairs])

    def links(self) -> tuple[np.ndarray, np.ndarray]:
        """The senders and receivers that are best kept on one device."""
        return self.senders, self.receivers[self.pairs]

    def kept(self, hops: Hops) -> Kept:
        nodes, edges = self.nodes.count, max(len(self.senders), 1)
        sizes = zip(hops.counts[:0:-1], hops.edges[::-1], strict=True)
        return [{"nodes": count / nodes, "edges": len(ids) / edges} for count, ids in sizes]

    def batch(self, hops: Hops, examples: np.ndarray, placement: Placement) -> Batch:
        """The model's inputs, and the rows that hold `examples` among all the devices'."""
        rows, blocks = placement.prefixes(hops.nodes, hops.counts), list[RelationBlock]()
        number = np.zeros(self.nodes.count, np.int32)
        number[hops.nodes] = np.arange(len(hops.nodes))
        for hop, edges in enumerate(hops.edges):
            receivers, senders = rows[hop : hop + 2]
            used = np.zeros(len(self.receivers), bool)
            used[pairs := self.pairs[edges]] = True
            middle, groups = placement.tiles(self.relations[used], self.receivers[used])
            inward = (
                senders.places[number[self.senders[edges]]],
                middle.places[used.cumsum()[pairs] - 1],
            )
            outward = middle.places, receivers.places[number[self.receivers[used]]]
            counts = [senders.count, middle.count, receivers.count]
            block = RelationBlock(
                ids := senders.spread(hops.nodes[: len(senders.places)], -1),
                receivers.spread(np.ones(len(receivers.places), bool), False),
                placement.axis,
                placement.pairs(inward, outward, counts, groups),
                max(self.count, 1),
            )
            blocks.insert(0, block)
        x = self.nodes.features(ids, placement)
        return Batch(x, tuple(blocks), rows=rows[0].places[number[examples]])


def stack_relations(graph: TypedGraph, inputs: str) -> Relations:
    graph = graph.occupied()
    names = [(name, *relation[:2]) for name, relation in graph.relations.items()]
    nodes = number_nodes(graph, graph.counts, inputs, names)
    empty = np.zeros(0, np.int64)
    senders, keys = [empty], [empty]
    for number, (start, end, *ends) in enumerate(graph.relations.values()):
        senders.append(np.asarray(ends[0], np.int64) + nodes.first[start])
        keys.append(np.asarray(ends[1], np.int64) + nodes.first[end] + number * nodes.count)
    distinct, pairs = np.unique(np.concatenate(keys), return_inverse=True)
    parts = np.concatenate(senders), pairs, *np.divmod(distinct, nodes.count)
    return Relations(nodes, len(graph.relations), *(part.astype(np.int32) for part in parts))

"""A sample as arrays of fixed shapes, laid out on the host for the kernels."""

from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from nearhop.graph.aligned import filled
from nearhop.kernels.layout import PADDING, Layout, cut
from nearhop.sampling import loops
from nearhop.sampling.capacity import Capacity
from nearhop.sampling.sampler import Hop, Sample
from nearhop.sampling.source import Source


class PaddedHop(NamedTuple):
    """One layer's edges. Parts of the layouts that only count upwards are left to the device."""

    by_receiver: Layout
    by_sender: Layout | None
    live: Any


class Padded(NamedTuple):
    """A sample. Padding repeats real rows, on which a model that works at all stays finite.

    Attributes:
        nodes: The source's row for each sender of the first layer.
        reached: How many of those are not padding.
        edge_ids, weights, edges: Edge data. Each hop has a range of it, the seeds' hop first.
    """

    nodes: Any
    reached: Any
    hops: tuple[PaddedHop, ...]
    edge_ids: Any
    weights: Any
    edges: Any


def pad(sample: Sample, capacity: Capacity, source: Source, gradients: bool = True) -> Padded:
    """Lay out a sample that has a seed, and that `capacity` holds."""
    firsts = accumulate(capacity.edges, initial=0)
    sizes = zip(capacity.nodes, capacity.nodes[1:], capacity.edges, firsts, strict=False)
    hops = tuple(_hop(hop, *size, gradients) for hop, size in zip(sample.hops, sizes, strict=True))

    def joined(field: str, dtype: type) -> np.ndarray:
        parts = zip(sample.hops, capacity.edges, strict=True)
        return np.concatenate([filled(getattr(hop, field), n, 0, dtype) for hop, n in parts])

    plain = all(data is None for data in source.edge_data)
    data = source.edge_data if plain else source.data_of(joined("slots", np.int64))
    nodes = filled(sample.nodes, capacity.nodes[-1], sample.nodes[0])
    return Padded(nodes, np.int32(len(sample.nodes)), hops, joined("edge_ids", np.int32), *data)


def _hop(
    hop: Hop, receivers: int, senders: int, edges: int, first_edge: int, gradients: bool
) -> PaddedHop:
    offsets = filled(hop.offsets, receivers + 1, hop.offsets[-1])
    neighbours = filled(hop.senders, edges + PADDING, 0)
    by_receiver = Layout(None, offsets, neighbours, None, cut(offsets, edges, "auto"))
    by_sender = None
    if gradients:
        sizes = senders + 2, edges + PADDING, edges + PADDING
        starts, ends, ids = (filled(offsets[:0], size, 0) for size in sizes)
        loops.transpose(offsets, neighbours, first_edge, starts, ends, ids)
        by_sender = Layout(None, starts[:-1], ends, ids, cut(starts[:-1], edges, "auto"))
    return PaddedHop(by_receiver, by_sender, np.int32(len(hop.offsets) - 1))

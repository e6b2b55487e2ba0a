"""A graph's edges in the form that sampling reads: compressed by receiver."""

from typing import NamedTuple

import numpy as np

from nearhop.kernels.build import checked_ends
from nearhop.kernels.layout import PADDING, group


class Topology(NamedTuple):
    """Row i receives the edges in slots `offsets[i]:offsets[i + 1]`. The arrays may be mapped.

    Attributes:
        senders: For each slot, the row that sends its edge.
        edge_ids: For each slot, its edge's place in the graph's own order.
        node_ids: For each row, its node. Draws hash these, so the order of rows changes none.
    """

    offsets: np.ndarray
    senders: np.ndarray
    edge_ids: np.ndarray
    node_ids: np.ndarray

    @property
    def num_nodes(self) -> int:
        return len(self.node_ids)


def topology(senders: np.ndarray, receivers: np.ndarray, num_nodes: int) -> Topology:
    """The edges `senders[e] -> receivers[e]`, with row i for node i."""
    senders, receivers = checked_ends(senders, receivers, num_nodes, num_nodes)
    order, offsets, neighbours, edges, _ = group(receivers, senders, num_nodes, "row")
    return Topology(offsets, neighbours[:-PADDING], edges[:-PADDING], order)

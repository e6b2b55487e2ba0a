"""Which nodes and edges lie within each number of hops of the targets, found on the host."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from nearhop.errors import NearhopError
from nearhop.graph.graph import Graph
from nearhop.graph.validation import check_rows
from nearhop.kernels.adjacency import Adjacency
from nearhop.kernels.build import checked_ends
from nearhop.kernels.layout import ungrouped
from nearhop.kernels.senders import Senders, count_senders


class Edges(NamedTuple):
    """A list of edges, with each one's row in the edge data."""

    senders: np.ndarray
    receivers: np.ndarray
    ids: np.ndarray

    def into(self, nodes: np.ndarray) -> "Edges":
        """Those whose receiver is marked in `nodes`."""
        return self if nodes.all() else self.only(nodes[self.receivers])

    def only(self, marked: np.ndarray) -> "Edges":
        return Edges(*(array[marked] for array in self))


def unshared(array: np.ndarray) -> np.ndarray:
    return array


@dataclass(frozen=True)
class Whole:
    """A graph on the host. `order` is the order in which its rows are best worked.

    If several processes each have some of the `edges`, `share` joins an array from each.
    """

    edges: Edges
    order: np.ndarray
    nodes: Senders
    num_edges: int
    weights: Any
    kernel: str = "auto"
    share: Callable[[np.ndarray], np.ndarray] = unshared


def on_host(graph: Graph | Adjacency) -> Whole:
    if isinstance(graph, Adjacency):
        receivers, senders, ids = ungrouped(graph.by_receiver)
        live = slice(int(np.asarray(graph.by_receiver.offsets)[-1]))
        order, nodes = jax.tree.map(np.asarray, (graph.by_receiver.order, graph.senders))
        edges = Edges(senders[live], receivers[live], ids[live])
        return Whole(edges, order, nodes, graph.num_edges, graph.weights, graph.kernel)
    senders, receivers = checked_ends(graph.senders, graph.receivers, *[graph.num_nodes] * 2)
    check_rows("weights", graph.weights, len(senders), "edge")
    weights = jax.tree.map(np.asarray, graph.weights)
    nodes = count_senders(senders, receivers, graph.num_nodes, weights)
    edges = Edges(senders, receivers, np.arange(len(senders), dtype=np.int32))
    return Whole(edges, nodes.ids, nodes, len(senders), weights)


@dataclass(frozen=True)
class Reach:
    """What each layer needs, for `targets` to be computed exactly.

    Attributes:
        needed: For each layer's input, and then for the output, which nodes are needed.
        edges: For each layer, the edges into the nodes needed after it.
    """

    whole: Whole
    targets: np.ndarray
    needed: list[np.ndarray]
    edges: list[Edges]

    @property
    def kept(self) -> np.ndarray:
        """For each layer, the shares of the graph's nodes and of its edges that it reads."""
        counts = [[len(edges.ids) for edges in (self.whole.edges, *self.edges)]]
        total, *edges = self.whole.share(np.array(counts)).sum(0)
        nodes = [needed.sum() / max(len(needed), 1) for needed in self.needed[:-1]]
        return np.stack([nodes, np.divide(edges, max(total, 1))], 1)


def reach(whole: Whole, targets: Any, layers: int, coupled: int = 0) -> Reach:
    """Walk back from `targets` along the edges. The first `coupled` layers need every node."""
    targets = target_ids(targets, len(whole.order))
    needed = [np.zeros(len(whole.order), bool)]
    needed[0][targets] = True
    edges: list[Edges] = []
    for layer in reversed(range(layers)):
        if layer < coupled:
            needed[0] = np.ones_like(needed[0])
        edges.insert(0, whole.edges.into(needed[0]))
        needed.insert(0, needed[0].copy())
        needed[0][edges[0].senders] = True
        needed[0][whole.share(np.flatnonzero(needed[0]))] = True
    return Reach(whole, targets, needed, edges)


def target_ids(targets: Any, nodes: int) -> np.ndarray:
    """Node ids from a list of them, or from a mask."""
    targets = np.asarray(targets)
    if targets.dtype == bool and targets.shape == (nodes,):
        return np.flatnonzero(targets)
    if targets.ndim != 1 or (targets.size and targets.dtype.kind not in "iu"):
        raise NearhopError(
            f"the targets have shape {targets.shape} and type {targets.dtype}; "
            f"give a vector of node ids, or a boolean for each of the {nodes} nodes"
        )
    if (bad := (targets < 0) | (targets >= nodes)).any():
        raise NearhopError(
            f"target {targets[bad][0]} is not a node; there are {nodes}, numbered from 0"
        )
    return targets.astype(np.int64)

"""From a list of edges to the local block."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from nearhop.errors import NearhopError
from nearhop.graph.graph import Graph
from nearhop.graph.locality import locality_order, worth_ordering
from nearhop.graph.validation import check_edges, is_traced, on_device
from nearhop.kernels.adjacency import Adjacency
from nearhop.kernels.layout import group, reordered
from nearhop.kernels.senders import count_senders
from nearhop.kernels.sweep import check_kernel


def adjacency(
    senders: Any,
    receivers: Any,
    num_nodes: int | tuple[int, int],
    *,
    split: str = "auto",
    kernel: str = "auto",
) -> Adjacency:
    """The block of the edges `senders[e] -> receivers[e]`, taken as given.

    Build it once, outside `jit`, where you can: it sorts the edges, and orders the work on a large
    graph for the cache. Concrete ids are validated. An edge with a traced id out of range is
    dropped, as `jax.ops.segment_sum` drops it.

    Args:
        num_nodes: The number of nodes, or (senders, receivers) for a bipartite graph.
        split: How to divide the work: equal rows ("row"), edges ("nnz") or both ("merge").
        kernel: What `kernel="auto"` means for calls on this block.
    """
    check_kernel(kernel)
    bipartite = isinstance(num_nodes, tuple | list)
    counts: Any = num_nodes if bipartite else (num_nodes, num_nodes)
    if is_traced(counts) or np.shape(counts) != (2,) or np.asarray(counts).dtype.kind not in "iu":
        raise NearhopError(
            "num_nodes must be a whole number, or a pair of them, known outside jit; "
            "use the length of the node array"
        )
    num_senders, num_receivers = map(int, counts)
    senders, receivers = checked_ends(senders, receivers, num_senders, num_receivers)
    facts = None if bipartite else count_senders(senders, receivers, num_senders)
    by_receiver, order = group(receivers, senders, num_receivers, split), None
    if not (bipartite or is_traced(senders)) and worth_ordering(num_senders, len(senders)):
        order = locality_order(by_receiver.offsets, by_receiver.neighbours)
        by_receiver = reordered(by_receiver, order, split)
    by_sender = group(senders, receivers, num_senders, split)
    by_sender = by_sender if order is None else reordered(by_sender, order, split)
    return on_device(Adjacency(by_receiver, by_sender, facts, len(senders), kernel=kernel))


def whole_block(graph: Graph, kernel: str = "auto") -> Adjacency:
    """The block of all of `graph`, with its weights."""
    block = adjacency(graph.senders, graph.receivers, graph.num_nodes, kernel=kernel)
    return block if graph.weights is None else block.with_weights(graph.weights)


def checked_ends(senders: Any, receivers: Any, *counts: int) -> list[Any]:
    """Both ends as int32. An edge with a traced id out of range gets the ends `counts`."""
    ends = [ids if is_traced(ids) else np.asarray(ids) for ids in (senders, receivers)]
    check_edges(ends[0], ends[1], *counts)
    if is_traced(ends):
        ends = [
            jnp.asarray(ids if ids.dtype.itemsize >= 4 else ids.astype(np.int32)) for ids in ends
        ]
        fits = [(ids >= 0) & (ids < count) for ids, count in zip(ends, counts, strict=True)]
        ends = [jnp.where(fits[0] & fits[1], ids, n) for ids, n in zip(ends, counts, strict=True)]
    return [ids.astype(np.int32, copy=False) for ids in ends]

"""What one process reads of a graph, and who owns each node."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from nearhop.data.store import Store
from nearhop.data.store.facts import sender_facts
from nearhop.data.store.reading import placed
from nearhop.graph.graph import Graph
from nearhop.kernels.layout import group
from nearhop.paths.reach import Edges, Reach, Whole, on_host, unshared
from nearhop.pool.partition import expected_work, partition
from nearhop.pool.settings import Pool


@dataclass(frozen=True)
class Holding:
    """A graph under its original node ids, with at least the edges into this process's nodes.

    Attributes:
        whole: The ids of its edges are their rows in `whole.weights`, `edge_ids` and `edges`.
        edge_ids: Each edge's place in the whole graph.
        edges: Edge features, or None.
        features: Node ids -> their rows of features.
        owners: Each node's device, if that is settled.
    """

    whole: Whole
    edge_ids: np.ndarray
    edges: Any
    features: Callable[[np.ndarray], Any]
    owners: np.ndarray | None = None


def hold(graph: Graph | Store, pool: Pool, own: Sequence[int]) -> Holding:
    """Open `graph` for the process with the devices `own`. No feature is read yet.

    Of a store that was prepared with this partition, only those devices' edges are read.
    """
    if isinstance(graph, Graph):
        whole = on_host(graph)
        x = jax.tree.map(np.asarray, graph.x)
        return Holding(
            whole, whole.edges.ids, graph.edges, lambda ids: jax.tree.map(lambda a: a[ids], x)
        )
    facts = sender_facts(graph, graph.read("offsets"))
    ids, owners = facts.ids, graph.owners(pool.devices, pool.partition)
    everyone = np.arange(graph.num_nodes, dtype=np.int32)
    rows = everyone if owners is None else everyone[np.isin(owners, own)]
    found, row_of = graph.take_edges(rows), placed(everyone, ids)
    numbers = np.arange(len(found.slots), dtype=np.int32)
    whole = Whole(
        Edges(ids[found.senders], np.repeat(ids[rows], np.diff(found.offsets)), numbers),
        everyone,
        jax.tree.map(lambda fact: fact[row_of], facts),
        graph.num_edges,
        found.weights,
        share=unshared if owners is None or len(own) == pool.devices else from_all_processes,
    )
    return Holding(
        whole,
        graph.take("edge_ids", found.slots).astype(np.int32),
        found.edges,
        lambda nodes: graph.take("x", row_of[nodes]),
        None if owners is None else owners[row_of],
    )


def partitioned(holding: Holding, pool: Pool, paths: Reach | None = None) -> Holding:
    """With `owners`, who share equally the edges on `paths`, or else all edges."""
    if holding.owners is not None:
        return holding
    (senders, receivers, _), nodes = holding.whole.edges, len(holding.whole.order)
    _, offsets, neighbours, *_ = group(receivers, senders, nodes, "row")
    uses = None if paths is None else np.sum(paths.needed[1:], 0)
    work = expected_work(offsets, neighbours, pool.partition, pool.exchange, uses)
    owners = partition(offsets, neighbours[: len(senders)], pool.devices, pool.partition, work)
    return replace(holding, owners=owners)


def from_all_processes(array: np.ndarray) -> np.ndarray:
    """Every process's `array`, of any length, one after another."""
    from jax.experimental.multihost_utils import process_allgather

    lengths = process_allgather(np.int32(len(array)))
    padding = [(0, max(lengths.max(), 1) - len(array))] + [(0, 0)] * (array.ndim - 1)
    parts = process_allgather(np.pad(array, padding))
    return np.concatenate([part[:n] for part, n in zip(parts, lengths, strict=True)])

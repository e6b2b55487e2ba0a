"""A graph in memory, or a store on disk, as rows that batches are drawn from."""

import mmap
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from nearhop.data.store import Store
from nearhop.data.store.facts import sender_facts
from nearhop.data.store.reading import placed
from nearhop.errors import NearhopError
from nearhop.graph.graph import Graph
from nearhop.graph.validation import check_graph
from nearhop.kernels.senders import Senders, count_senders
from nearhop.sampling.prefetch import THREADS
from nearhop.sampling.sampler import Sampler
from nearhop.sampling.topology import Topology, topology

_DISK_READERS = 16


@dataclass(frozen=True, eq=False)
class Source:
    """Node data is by row, and a store's rows need not be in the order of their nodes.

    Attributes:
        row_of: Each node's row.
        edge_data: The weights and the edge features, by slot if `stored` and else by edge id.
    """

    sampler: Sampler
    facts: Senders
    row_of: np.ndarray
    x: np.ndarray
    edge_data: tuple[Any, Any]
    stored: bool

    @property
    def topology(self) -> Topology:
        return self.sampler.topology

    @property
    def readers(self) -> int:
        """How many threads should gather rows of `x`. A disk needs many requests at once."""
        return _DISK_READERS if self.stored else THREADS

    def expect_random_rows(self) -> None:
        """Stop the system from reading ahead in a store's `x`, which would evict useful pages."""
        self.x._mmap.madvise(mmap.MADV_RANDOM)  # type: ignore[attr-defined]

    def data_of(self, slots: np.ndarray) -> tuple[Any, Any]:
        """The weights and the features of the edges in `slots`, each None if there are none."""
        return jax.tree.map(
            lambda data: data[slots if self.stored else self.topology.edge_ids[slots]],
            self.edge_data,
        )


def source_of(graph: Graph | Store) -> Source:
    """Check a graph and compress its edges, or map a store and verify it."""
    if not hasattr(x := graph.x, "shape"):
        raise NearhopError("sampling needs node features as one array; give a row for each in x")
    if isinstance(graph, Store):
        facts = sender_facts(graph, graph.offsets)
        edges = Topology(graph.offsets, graph.senders, graph.edge_ids, facts.ids)
        row_of = placed(np.arange(graph.num_nodes, dtype=np.int32), facts.ids)
        return Source(Sampler(edges), facts, row_of, x, (graph.weights, graph.edges), True)
    check_graph(graph)
    *ends, weights, data = jax.tree.map(
        np.asarray, (graph.senders, graph.receivers, graph.weights, graph.edges)
    )
    ends = [ids.astype(np.int32, copy=False) for ids in ends]
    facts = count_senders(ends[0], ends[1], graph.num_nodes, weights)
    sampler = Sampler(topology(ends[0], ends[1], graph.num_nodes))
    return Source(sampler, facts, facts.ids, np.ascontiguousarray(x), (weights, data), False)

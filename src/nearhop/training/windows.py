"""A graph or a store as blocks of one shape, each holding the edges into a range of rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import numpy as np

from nearhop.data.store import EdgeRange, Store
from nearhop.data.store.facts import sender_facts
from nearhop.errors import PartialBlockError
from nearhop.graph.aligned import aligned_empty
from nearhop.graph.graph import Graph
from nearhop.kernels.adjacency import Adjacency
from nearhop.kernels.build import checked_ends
from nearhop.kernels.layout import PADDING, Layout, cut, group
from nearhop.kernels.senders import Senders, count_senders

ROW_COST = 16
"""In the size of a chunk, a row counts as this many edges, since it has a layer's whole width."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Window(Adjacency):
    """A block whose senders are all the nodes, and whose edge data is its own edges' alone."""

    @property
    def edge_ids(self) -> jax.Array:
        raise PartialBlockError("`edge_ids` needs the whole graph")


class Frame(NamedTuple):
    """What all the windows share: the facts of every node, and the counts up to each capacity."""

    senders: Senders
    rows: Any
    slots: Any


class Chunk(NamedTuple):
    """What differs between windows, padded to the capacities. See `Layout` and `Adjacency`."""

    first: Any
    offsets: Any
    neighbours: Any
    cuts: Any
    weights: Any
    edges: Any


@dataclass(frozen=True, eq=False)
class Windows:
    """Chunk k has the edges into rows `bounds[k]:bounds[k + 1]`, which `read` gives.

    Attributes:
        node_ids: The node in each row, or None if row i is node i.
        capacity: The most edges in a chunk.
    """

    frame: Frame
    bounds: np.ndarray
    capacity: int
    read: Callable[[int, int], EdgeRange]
    node_ids: np.ndarray | None
    kernel: str

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def __iter__(self) -> Iterator[tuple[slice, slice, Chunk]]:
        """Each chunk, after its rows in the graph and the same rows in its window."""
        nodes, rows = int(self.bounds[-1]), len(self.frame.rows)
        for start, stop in pairwise(self.bounds.tolist()):
            # The last windows start early, to stay inside the senders. Spare rows have no edges.
            first = min(start, nodes - rows)
            found, spare = self.read(start, stop), (start - first, first + rows - stop)
            offsets = np.pad(found.offsets, spare, mode="edge").astype(np.int32)
            chunk = Chunk(
                np.int32(first),
                offsets,
                _padded(found.senders, self.capacity + PADDING),
                cut(offsets, self.capacity, "auto"),
                *jax.tree.map(partial(_padded, rows=self.capacity), (found.weights, found.edges)),
            )
            yield slice(start, stop), slice(start - first, stop - first), chunk

    def block(self, frame: Frame, chunk: Chunk) -> Window:
        """The block of a chunk. `frame` is this one's, which may be traced."""
        return Window(
            by_receiver=Layout(
                frame.rows, chunk.offsets, chunk.neighbours, frame.slots, chunk.cuts
            ),
            by_sender=None,
            senders=frame.senders,
            num_edges=self.capacity,
            weights=chunk.weights,
            first=chunk.first,
            partial=True,
            kernel=self.kernel,
        )


def windows_of(source: Graph | Store, size: int, kernel: str) -> Windows:
    """Cut a valid graph into chunks of about `size` edges and rows. No row is divided."""
    offsets, senders, read = _of_graph(source) if isinstance(source, Graph) else _of_store(source)
    node_ids = senders.ids if isinstance(source, Store) and "node_ids" in source else None
    return replace(windows_over(offsets, senders, read, size, kernel), node_ids=node_ids)


def windows_over(
    offsets: np.ndarray,
    senders: Senders,
    read: Callable[[int, int], EdgeRange],
    size: int,
    kernel: str,
) -> Windows:
    """The windows of receivers that are the first of `senders`, and have these `offsets`."""
    bounds = chunk_bounds(offsets + ROW_COST * np.arange(len(offsets), dtype=np.int64), size)
    rows, capacity = int(np.diff(bounds).max()), int(np.diff(offsets[bounds]).max())
    frame = Frame(senders, *(np.arange(n, dtype=np.int32) for n in (rows, capacity + PADDING)))
    return Windows(jax.device_put(frame), bounds, capacity, read, None, kernel)


def chunk_bounds(work: np.ndarray, size: int) -> np.ndarray:
    """Where chunks of about `size` start, and the last ends. `work[i]` is that before row i."""
    shares = np.linspace(0, work[-1], -(-work[-1] // size) + 1)[1:-1].astype(np.int64)
    return np.append(0, np.unique(np.append(np.searchsorted(work, shares), len(work) - 1)))


def shared_array(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An empty array that JAX on a CPU reads in place."""
    return aligned_empty(shape, jax.dtypes.canonicalize_dtype(dtype))


def _padded(array: np.ndarray, rows: int) -> np.ndarray:
    result = shared_array((rows, *array.shape[1:]), array.dtype)
    result[: len(array)] = array
    result[len(array) :] = 0
    return result


def _of_graph(graph: Graph) -> tuple[np.ndarray, Senders, Callable[[int, int], EdgeRange]]:
    nodes = graph.num_nodes
    senders, receivers = checked_ends(graph.senders, graph.receivers, nodes, nodes)
    weights, edges = jax.tree.map(np.asarray, (graph.weights, graph.edges))
    layout = group(receivers, senders, nodes, "row")

    def read(start: int, stop: int) -> EdgeRange:
        offsets = layout.offsets[start : stop + 1]
        slots = slice(offsets[0], offsets[-1])
        data = jax.tree.map(lambda rows: rows[layout.edges[slots]], (weights, edges))
        return EdgeRange(slots.start, offsets - slots.start, layout.neighbours[slots], *data)

    return layout.offsets, count_senders(senders, receivers, nodes, weights), read


def _of_store(store: Store) -> tuple[np.ndarray, Senders, Callable[[int, int], EdgeRange]]:
    offsets = store.read("offsets")
    return offsets, sender_facts(store, offsets), store.read_edges

"""Edges grouped by row (a receiver, or a sender in the backward pass), and cut into tasks."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from nearhop.errors import NearhopError
from nearhop.graph.aligned import filled
from nearhop.graph.validation import MAX_ID, is_traced

SPLITS = ("auto", "row", "nnz", "merge")
PADDING = 64
"""Spare slots at the end of a layout, so that a kernel can look ahead without a test."""
_TASK_SIZE, _MAX_TASKS = 4096, 1024


class Layout(NamedTuple):
    """Compressed rows. The row at position p is `order[p]`; it owns `offsets[p]:offsets[p + 1]`.

    Attributes:
        order: Rows in the order of work. Rows that share neighbours find them in the cache.
        neighbours: For each slot, the other end of its edge.
        edges: For each slot, its edge's row in the edge data.
        cuts: The (position, slot) at which each task starts, and the last ends. A task may end
            inside a row. Tasks depend on the graph alone, so the thread count changes no bit.
    """

    order: Any
    offsets: Any
    neighbours: Any
    edges: Any
    cuts: Any

    def counts(self) -> jax.Array:
        """The number of edges in each row."""
        return jnp.zeros_like(self.order).at[self.order].set(jnp.diff(self.offsets))


def group(rows: Any, neighbours: Any, count: int, split: str, ids: Any = None) -> Layout:
    """Lay out edges by `rows`, keeping their order within a row.

    Takes NumPy or traced int32 arrays, and returns the same kind; a traced row `count` means none.
    `ids` are the edges' rows in the edge data, by default their places in this list.
    """
    order = np.arange(count, dtype=np.int32)
    ids = np.arange(len(rows), dtype=np.int32) if ids is None else ids
    if isinstance(rows, np.ndarray):
        pairs = sparse.coo_array((ids, (rows, neighbours)), shape=(count, MAX_ID))
        pairs.has_canonical_format = True  # so that the counting sort merges no duplicates
        return _from_csr(order, pairs.tocsr(), split)
    rows, neighbours, ids = jax.lax.sort((rows, neighbours, ids), is_stable=True)
    offsets = jnp.searchsorted(rows, jnp.arange(count + 1)).astype(np.int32)
    return from_rows(jnp.asarray(order), offsets, neighbours, ids, split)


def ungrouped(layout: Layout) -> tuple[Any, Any, Any]:
    """Each slot's row, neighbour and edge. A slot that no row owns gets the number of rows.

    The arrays are NumPy's unless the layout is traced.
    """
    xp: Any = jnp if is_traced(layout) else np
    order, offsets, neighbours, edges, _ = map(xp.asarray, layout)
    slots = len(neighbours) - PADDING
    size = {"total_repeat_length": slots} if xp is jnp else {}
    counts = xp.diff(offsets, append=np.int32(slots))
    rows = xp.repeat(xp.append(order, np.int32(len(order))), counts, **size)
    return rows, neighbours[:slots], edges[:slots]


def reordered(layout: Layout, positions: np.ndarray, split: str) -> Layout:
    """The rows at `positions` of a NumPy layout, to be worked in that order."""
    parts = layout.edges, layout.neighbours, layout.offsets
    rows = sparse.csr_array(parts, shape=(len(layout.order), MAX_ID))
    return _from_csr(layout.order[positions], rows[positions], split)


def _from_csr(order: np.ndarray, rows: sparse.csr_array, split: str) -> Layout:
    parts = rows.indptr, rows.indices, rows.data
    offsets, neighbours, edges = (part.astype(np.int32, copy=False) for part in parts)
    return from_rows(order, offsets, neighbours, edges, split)


def from_rows(order: Any, offsets: Any, neighbours: Any, edges: Any, split: str) -> Layout:
    """The layout of edges that are grouped already."""
    cuts, size = cut(offsets, len(neighbours), split), len(neighbours) + PADDING
    if isinstance(offsets, np.ndarray):
        return Layout(order, offsets, filled(neighbours, size, 0), filled(edges, size, 0), cuts)
    neighbours, edges = (jnp.pad(slots, (0, PADDING)) for slots in (neighbours, edges))
    return Layout(order, offsets, neighbours, edges, cuts)


def with_room(layout: Layout, slots: int) -> Layout:
    """A NumPy layout with the shapes of one that has `slots` edges."""
    spare = (0, slots + PADDING - len(layout.edges))
    cuts = cut(layout.offsets, slots, "auto")
    return Layout(*layout[:2], np.pad(layout.neighbours, spare), np.pad(layout.edges, spare), cuts)


def cut(offsets: Any, slots: int, split: str) -> Any:
    """Divide rows with room for `slots` edges into tasks, of equal rows, edges, or both together.

    "auto" takes the simplest split in which no task has twice its share of rows plus edges.
    """
    if split not in SPLITS:
        raise NearhopError(f"split={split!r} is unknown; use one of {', '.join(SPLITS)}")
    xp = np if isinstance(offsets, np.ndarray) else jnp
    rows, edges = len(offsets) - 1, offsets[-1]
    if slots + rows >= 2**31 - _MAX_TASKS - PADDING:
        raise NearhopError(
            f"{slots} edges are more than one block holds; infer in chunks with `nearhop predict`"
        )
    tasks = int(np.clip((slots + rows) // _TASK_SIZE, 1, _MAX_TASKS))
    if split == "auto" and xp is np:
        for simple in ("row", "nnz"):
            cuts = cut(offsets, slots, simple)
            if np.diff(cuts.sum(1)).max() <= 2 * ((rows + edges) / tasks):
                return cuts

    def shares(total: Any) -> Any:
        return xp.minimum(xp.arange(1, tasks + 1) * -(-total // tasks), total)

    if split == "row":
        position = shares(rows)
        slot = offsets[position]
    elif split == "nnz":
        slot = shares(edges)
        position = xp.searchsorted(offsets[1:], slot, side="right")
    else:  # Ending a row is one more step along the path, as taking an edge is.
        steps = shares(rows + edges)
        position = xp.searchsorted(offsets[1:] + xp.arange(1, rows + 1), steps, side="right")
        slot = steps - position
    return xp.pad(xp.stack([position, slot], 1), ((1, 0), (0, 0))).astype(np.int32)

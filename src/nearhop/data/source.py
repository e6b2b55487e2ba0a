"""A graph's arrays as a file has them, converted and validated a piece at a time."""

import mmap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nearhop.data.memory import NODE_BYTES, check_fits
from nearhop.errors import NearhopError
from nearhop.graph.graph import EDGE_FIELDS, MASKS, NODE_FIELDS, Graph
from nearhop.graph.validation import MAX_ID, check_edges, check_finite, check_rows

ENDS = ("senders", "receivers")


@dataclass(frozen=True)
class Source:
    """Arrays by the name of their field in `Graph`. They may be mapped, and larger than memory.

    Attributes:
        casts: The type that a field is converted to as it is read. Ids always become int32.
    """

    arrays: Mapping[str, np.ndarray]
    num_nodes: int
    notes: tuple[str, ...] = ()
    casts: Mapping[str, type] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not 0 <= self.num_nodes <= MAX_ID:
            raise NearhopError(f"there are {self.num_nodes} nodes; use ids from 0 to {MAX_ID - 1}")
        for name, array in self.arrays.items():
            if name in NODE_FIELDS:
                check_rows(name, array, self.num_nodes, "node")
            else:
                check_rows(name, array, self.num_edges, "edge")
            if name in (*ENDS, *MASKS, "weights") and array.ndim != 1:
                raise NearhopError(f"{name} has shape {array.shape}; make it a vector")

    @property
    def num_edges(self) -> int:
        return len(self.arrays["senders"])

    def dtype(self, name: str) -> np.dtype:
        return np.dtype(np.int32 if name in ENDS else self.casts.get(name, self.arrays[name].dtype))

    def ends(self, start: int = 0, stop: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The senders and receivers of a range of edges."""
        senders, receivers = (_rows(self.arrays[name], start, stop) for name in ENDS)
        check_edges(senders, receivers, self.num_nodes, self.num_nodes, first_edge=start)
        return np.ascontiguousarray(senders, np.int32), np.ascontiguousarray(receivers, np.int32)

    def rows(self, name: str, start: int = 0, stop: int | None = None) -> np.ndarray:
        """A range of the rows of a node or edge field."""
        given = _rows(self.arrays[name], start, stop)
        with np.errstate(over="ignore", invalid="ignore"):  # The checks below name the value.
            rows = np.ascontiguousarray(given, self.dtype(name))
        if name in ("x", *EDGE_FIELDS):
            check_finite(name, rows, "node" if name == "x" else "edge", start)
        elif rows.dtype.kind in "bi" and (changed := np.argwhere(rows != given)).size:
            raise NearhopError(
                f"{name} is {given[tuple(changed[0])]} at node {start + changed[0, 0]}; "
                + ("use True and False" if name in MASKS else "number the classes from 0")
            )
        return rows

    def graph(self) -> Graph:
        check_fits(f"{self.num_nodes:,} nodes", self.num_nodes * NODE_BYTES)
        fields: dict[str, Any] = {name: self.rows(name) for name in self.arrays if name not in ENDS}
        return Graph(*self.ends(), self.num_nodes, **fields, notes=self.notes)


def source_of(
    fields: Mapping[str, np.ndarray | None],
    num_nodes: int,
    notes: Sequence[str],
    ignored: Sequence[str] = (),
) -> Source:
    """A file's arrays in the shapes and types of `Graph`. `ignored` names those left unread."""
    arrays = {name: array for name, array in fields.items() if array is not None}
    notes = [*notes, f"Ignored the arrays {', '.join(ignored)}."] if ignored else [*notes]
    for name in ("y", "weights", *MASKS):
        if name in arrays and arrays[name].shape[1:] == (1,):
            arrays[name] = arrays[name][:, 0]
    for name in ("x", "edges"):
        if name in arrays and arrays[name].ndim == 1:
            arrays[name] = arrays[name][:, None]
    casts: dict[str, type] = dict.fromkeys(MASKS, np.bool_)
    for name, array in arrays.items():
        if name == "y" and array.dtype.kind != "f":
            casts[name] = np.int32
        elif name not in (*ENDS, *MASKS):
            casts[name] = np.float32
            if array.dtype != np.float32:
                notes.append(f"Converted {name} from {array.dtype} to float32.")
    return Source(arrays, num_nodes, tuple(notes), casts)


def release_pages(array: np.ndarray) -> None:
    """Take a read-only map's pages out of the resident set. They are read again when touched."""
    # Other modes may hold changes that exist nowhere else.
    if isinstance(array, np.memmap) and array.mode == "r":
        array._mmap.madvise(mmap.MADV_DONTNEED)  # type: ignore[attr-defined]


def _rows(array: np.ndarray, start: int, stop: int | None) -> np.ndarray:
    if not isinstance(array, np.memmap):
        return array[start:stop]
    rows = np.array(array[start:stop], order="C")
    release_pages(array)
    return rows

"""Reading a store. No byte is handed out before its block's checksum has been verified."""

import os
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from nearhop.data.store.manifest import (
    BLOCK_BYTES,
    ArrayFile,
    Manifest,
    block_checksums,
    damaged,
    is_store,
    read_manifest,
)
from nearhop.data.store.names import decoded_ids
from nearhop.errors import NearhopError
from nearhop.graph.graph import EDGE_FIELDS, NODE_FIELDS, Graph

_PIECE_BYTES = 1 << 24


@dataclass(frozen=True)
class EdgeRange:
    """The edges into a range of rows. Row i of the range has `offsets[i]` to `offsets[i + 1]`.

    Attributes:
        first_slot: Where the first of these edges is in the store's edge arrays.
        senders: Rows of the whole store.
    """

    first_slot: int
    offsets: np.ndarray
    senders: np.ndarray
    weights: np.ndarray | None
    edges: np.ndarray | None


@dataclass(frozen=True)
class EdgeRows:
    """The edges into chosen rows. The i-th of those has `offsets[i]` to `offsets[i + 1]`.

    Attributes:
        slots: Where each of these edges is in the store's edge arrays.
        senders: Rows of the whole store.
    """

    slots: np.ndarray
    offsets: np.ndarray
    senders: np.ndarray
    weights: np.ndarray | None
    edges: np.ndarray | None


def _mapped(name: str) -> property:
    return property(lambda store: store.map(name), doc=f"`map({name!r})`")


@dataclass(frozen=True, eq=False)
class Store:
    """A prepared graph: a row for each node, and a slot for each edge, sorted by receiver.

    Each attribute below is `map` of that name, and None where the store lacks it. To stream through
    a large one, use `read` or `read_edges`, and for a part of one `take` or `take_edges`.

    Attributes:
        offsets: Row i receives the edges in slots `offsets[i]` to `offsets[i + 1]`, which keep the
            order in which they were given.
        senders: The row that sends each slot's edge.
        edge_ids: The place of each slot's edge in the source's order.
        weights, edges: Edge data, by slot.
        node_ids: The source's number of each row, if the store is reordered.
        x, y, train_mask, val_mask, test_mask: Node data, by row.
        self_loops: How many self loops each row has.
        in_weight, loop_weight: If there are weights, their sum over each row's edges (self loops
            included), and over its self loops alone.
    """

    path: Path
    manifest: Manifest = field(repr=False)
    _maps: dict[str, np.ndarray] = field(default_factory=dict, repr=False)

    offsets = _mapped("offsets")
    senders = _mapped("senders")
    edge_ids = _mapped("edge_ids")
    weights = _mapped("weights")
    edges = _mapped("edges")
    node_ids = _mapped("node_ids")
    x = _mapped("x")
    y = _mapped("y")
    train_mask = _mapped("train_mask")
    val_mask = _mapped("val_mask")
    test_mask = _mapped("test_mask")
    self_loops = _mapped("self_loops")
    in_weight = _mapped("in_weight")
    loop_weight = _mapped("loop_weight")

    @property
    def num_nodes(self) -> int:
        return self.manifest.num_nodes

    @property
    def num_edges(self) -> int:
        return self.manifest.num_edges

    @property
    def notes(self) -> tuple[str, ...]:
        return self.manifest.notes

    @property
    def classes(self) -> tuple[str, ...] | None:
        return self.manifest.classes

    @property
    def columns(self) -> tuple[str, ...] | None:
        return self.manifest.columns

    @property
    def disk_bytes(self) -> int:
        """The size of the arrays' files."""
        return sum(file.size for file in self.manifest.files.values())

    def __contains__(self, name: str) -> bool:
        return name in self.manifest.files

    def shape(self, name: str) -> tuple[int, ...] | None:
        """An array's shape, without reading it."""
        return self.manifest.files[name].shape if name in self else None

    def read(self, name: str, start: int = 0, stop: int | None = None) -> np.ndarray:
        """`array[start:stop]` as a new array. Nothing else stays in the process's memory."""
        file = self._file(name)
        rows = range(file.shape[0])[start:stop]
        data = self._read_bytes(
            name, file.position(rows.start), file.position(rows.start + len(rows))
        )
        return data.view(file.dtype).reshape(len(rows), *file.shape[1:])

    def read_edges(self, start: int = 0, stop: int | None = None) -> EdgeRange:
        """The edges into rows `start:stop`, as new arrays."""
        rows = range(self.num_nodes)[start:stop]
        offsets = self.read("offsets", rows.start, rows.start + len(rows) + 1)
        first, end = int(offsets[0]), int(offsets[-1])
        data = {name: self.read(name, first, end) if name in self else None for name in EDGE_FIELDS}
        return EdgeRange(first, offsets - first, self.read("senders", first, end), **data)

    def take(self, name: str, rows: np.ndarray) -> np.ndarray:
        """`array[rows]` as a new array, reading only the blocks that hold those rows."""
        file, rows = self._file(name), np.asarray(rows, np.int64)
        found = np.empty((len(rows), *file.shape[1:]), file.dtype)
        if not found.size:
            return found
        order = np.argsort(rows, kind="stable") if (rows[1:] < rows[:-1]).any() else None
        rows = rows if order is None else rows[order]
        if rows[0] < 0 or rows[-1] >= file.shape[0]:
            raise NearhopError(f"{name} has {file.shape[0]:,} rows; ask only for those, from 0")
        # One read serves the rows that have no whole block between them, up to a piece's size.
        places = rows * found[:1].nbytes
        apart = np.diff(places) >= BLOCK_BYTES + found[:1].nbytes
        cuts = np.flatnonzero(apart | (np.diff(places // _PIECE_BYTES) > 0)) + 1
        for low, high in pairwise([0, *cuts.tolist(), len(rows)]):
            piece = self.read(name, rows[low], rows[high - 1] + 1)
            piece.take(rows[low:high] - rows[low], axis=0, out=found[low:high], mode="clip")
        return found if order is None else placed(found, order)

    def take_edges(self, rows: np.ndarray) -> EdgeRows:
        """The edges into `rows`, as new arrays, reading only the blocks that hold them."""
        starts = self.take("offsets", rows)
        degrees = self.take("offsets", np.add(rows, 1)) - starts
        offsets = np.concatenate([[0], np.cumsum(degrees)])
        slots = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], degrees)
        data = {name: self.take(name, slots) if name in self else None for name in EDGE_FIELDS}
        return EdgeRows(slots, offsets, self.take("senders", slots), **data)

    def owners(self, devices: int, method: str) -> np.ndarray | None:
        """The int32 device of each row, if the store was prepared with this partition."""
        shards = self.manifest.shards
        if shards is None or (len(shards.starts) - 1, shards.method) != (devices, method):
            return None
        return np.repeat(np.arange(devices, dtype=np.int32), np.diff(shards.starts))

    def user_ids(self) -> np.ndarray | None:
        """The source's `Graph.node_ids`, in the source's order and not by row."""
        return decoded_ids(self.read("user_ids")) if "user_ids" in self else None

    def map(self, name: str) -> np.ndarray | None:
        """A read-only memory map of an array. The first call verifies the whole file."""
        if name in self and name not in self._maps:
            self.verify(name)
            self._maps[name] = np.load(self.manifest.files[name].path, mmap_mode="r")
        return self._maps.get(name)

    def verify(self, *names: str) -> None:
        """Check every byte of the named arrays, by default all, in bounded memory."""
        for name in names or self.manifest.files:
            size = self.manifest.files[name].size
            for start in range(0, size, _PIECE_BYTES):
                self._read_bytes(name, start, min(start + _PIECE_BYTES, size))

    def graph(self) -> Graph:
        """The graph that was prepared, in memory, with its own node ids and order of edges."""
        edge_ids = self.read("edge_ids")
        senders, ids = self.read("senders"), np.arange(self.num_nodes, dtype=np.int32)
        fields: dict[str, Any] = {name: self.read(name) for name in NODE_FIELDS if name in self}
        if "node_ids" in self:
            ids = self.read("node_ids")
            senders = ids[senders]
            fields = {name: placed(rows, ids) for name, rows in fields.items()}
        senders = placed(senders, edge_ids)
        receivers = placed(np.repeat(ids, np.diff(self.read("offsets"))), edge_ids)
        fields |= {name: placed(self.read(name), edge_ids) for name in EDGE_FIELDS if name in self}
        names: dict[str, Any] = {"classes": self.classes, "columns": self.columns}
        names |= {"node_ids": self.user_ids(), "notes": self.notes}
        return Graph(senders, receivers, self.num_nodes, **fields, **names)

    def _file(self, name: str) -> ArrayFile:
        if name not in self:
            raise NearhopError(f"the store {self.path} has no {name}; prepare a graph that has it")
        return self.manifest.files[name]

    def _read_bytes(self, name: str, start: int, stop: int) -> np.ndarray:
        file = self.manifest.files[name]
        first_block = start // BLOCK_BYTES
        low, high = first_block * BLOCK_BYTES, min(stop + -stop % BLOCK_BYTES, file.size)
        data = np.empty(high - low, np.uint8)
        try:
            with file.path.open("rb") as stream:
                stream.seek(low)
                if stream.readinto(data.data) != len(data):
                    raise damaged(file.path, "is truncated")
        except OSError as error:
            raise damaged(file.path, f"cannot be read ({error.strerror})") from error
        found = np.array(block_checksums(data), np.uint64)
        expected = self.manifest.checksums[name][first_block : first_block + len(found)]
        if (wrong := np.flatnonzero(found != expected)).size:
            at = low + wrong[0] * BLOCK_BYTES
            raise damaged(file.path, f"fails its checksum in the block at byte {at:,}")
        return data[start - low : stop - low]


def open_store(path: str | os.PathLike[str]) -> Store:
    """Open the folder that `prepare` wrote, checking its version, manifest and file sizes."""
    folder = Path(path).expanduser().absolute()
    if not is_store(folder):
        raise NearhopError(f"there is no store at {path}; make one with `nearhop prepare`")
    try:
        return Store(folder, read_manifest(folder))
    except OSError as error:
        raise NearhopError(
            f"cannot read the store {path}: {error.strerror}; check its permissions"
        ) from error


def placed(rows: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The rows with row i moved to `places[i]`, a permutation."""
    result = np.empty_like(rows)
    result[places] = rows
    return result

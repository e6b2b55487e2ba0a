"""Writing a source's arrays as a store, holding a few numbers a node and one piece at a time."""

import shutil
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

import numpy as np

from nearhop.data.source import Source, release_pages
from nearhop.data.store.manifest import DEGREE_FACTS, ArrayFile, Shards, write_manifest
from nearhop.data.store.names import Names
from nearhop.data.store.reading import placed
from nearhop.data.store.scattering import (
    claim_places,
    piece_length,
    plan_file,
    write_in_order,
    write_scattered,
)
from nearhop.errors import NearhopError
from nearhop.graph.graph import EDGE_FIELDS, NODE_FIELDS
from nearhop.graph.locality import locality_order

LARGEST_INT32 = 2**31 - 1
_RELEASE_SECONDS = 0.25

Files = Mapping[str, ArrayFile]


class Partitioner(Protocol):
    """What a store needs of `nearhop.pool.partition.Partition`."""

    @property
    def devices(self) -> int: ...

    @property
    def method(self) -> str: ...

    def owners(self, offsets: np.ndarray, senders: np.ndarray) -> np.ndarray: ...


def write_store(
    source: Source,
    names: Names,
    folder: Path,
    scratch: Path,
    reorder: bool,
    partition: Partitioner | None,
) -> None:
    files = _plan(source, names, folder, reorder or partition is not None)
    _check_room(source, files, folder)
    if "x" in files:  # Bad features should not be found only after the edges are sorted.
        for start, stop in _ranges(source.num_nodes, files["x"]):
            source.rows("x", start, stop)

    degrees = np.zeros(source.num_nodes, np.int64)
    for start, stop in _ranges(source.num_edges, files["senders"]):
        np.add.at(degrees, source.ends(start, stop)[1], 1)

    row_of = shards = None
    if "node_ids" in files:
        with _by_source_id(source, degrees, files["senders"], scratch) as rows:
            node_ids, shards = _row_order(*rows, reorder, partition)
        write_in_order(files["node_ids"], [node_ids])
        row_of = placed(np.arange(source.num_nodes, dtype=np.int32), node_ids)
        degrees = degrees[node_ids]

    offsets = _offsets(degrees)
    write_in_order(files["offsets"], [offsets])
    by_edge = ("senders", "edge_ids", *EDGE_FIELDS, *DEGREE_FACTS)
    _write_edges(source, offsets, row_of, {n: files[n] for n in by_edge if n in files}, scratch)
    for name in NODE_FIELDS:
        if name in files:
            _write_node_field(source, name, row_of, files[name], scratch)
    if names.user_ids is not None:
        write_in_order(files["user_ids"], [names.user_ids])
    write_manifest(folder, source, names, list(files.values()), shards)


def _plan(source: Source, names: Names, folder: Path, reorder: bool) -> Files:
    nodes, edges = source.num_nodes, source.num_edges
    slot = np.int32 if edges <= LARGEST_INT32 else np.int64
    arrays: dict[str, tuple[np.typing.DTypeLike, tuple[int, ...]]] = {
        "offsets": (slot, (nodes + 1,)),
        "senders": (np.int32, (edges,)),
        "edge_ids": (slot, (edges,)),
        "self_loops": (slot, (nodes,)),
    }
    if reorder:
        arrays["node_ids"] = np.int32, (nodes,)
    if names.user_ids is not None:
        arrays["user_ids"] = names.user_ids.dtype, names.user_ids.shape
    if "weights" in source.arrays:
        total = np.promote_types(source.dtype("weights"), np.float32)
        arrays["in_weight"] = arrays["loop_weight"] = total, (nodes,)
    for name in (*NODE_FIELDS, *EDGE_FIELDS):
        if name in source.arrays:
            arrays[name] = source.dtype(name), source.arrays[name].shape
    return {
        name: plan_file(folder / f"{name}.npy", np.dtype(dtype), shape)
        for name, (dtype, shape) in arrays.items()
    }


def _check_room(source: Source, files: Files, folder: Path) -> None:
    needed = sum(file.size for file in files.values()) + 4 * max(source.num_edges, source.num_nodes)
    if needed > (free := shutil.disk_usage(folder).free):
        raise NearhopError(
            f"preparing it needs {needed / 1e6:,.1f} MB of disk space, and {free / 1e6:,.1f} MB "
            "are free; make room, or write the store to another disk"
        )


def _ranges(rows: int, *files: ArrayFile) -> Iterator[tuple[int, int]]:
    length = piece_length(files)
    return ((start, min(start + length, rows)) for start in range(0, rows, length))


def _offsets(degrees: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(degrees)])


def _write_edges(
    source: Source, offsets: np.ndarray, row_of: np.ndarray | None, files: Files, scratch: Path
) -> None:
    """Write `senders`, and whichever other edge arrays and degree facts are in `files`."""
    by_slot = {name: file for name, file in files.items() if name not in DEGREE_FACTS}
    facts = {name: np.zeros(source.num_nodes) for name in files if name in DEGREE_FACTS}
    cursors = offsets[:-1].copy()

    def pieces() -> Iterator[tuple[np.ndarray, dict[str, np.ndarray]]]:
        for start, stop in _ranges(source.num_edges, *by_slot.values()):
            senders, receivers = source.ends(start, stop)
            if row_of is not None:
                senders, receivers = row_of[senders], row_of[receivers]
            columns = {n: source.rows(n, start, stop) for n in EDGE_FIELDS if n in files}
            columns["senders"] = senders
            if "edge_ids" in files:
                columns["edge_ids"] = np.arange(start, stop, dtype=files["edge_ids"].dtype)
            loops = np.flatnonzero(senders == receivers)
            if "self_loops" in facts:
                np.add.at(facts["self_loops"], receivers[loops], 1.0)
            if "in_weight" in facts:
                weights = columns["weights"].astype(np.float64)
                np.add.at(facts["in_weight"], receivers, weights)
                np.add.at(facts["loop_weight"], receivers[loops], weights[loops])
            yield claim_places(receivers, cursors), columns

    write_scattered(by_slot, pieces(), scratch)
    if not np.array_equal(cursors, offsets[1:]):
        raise NearhopError("the edges changed while they were being read; prepare them again")
    for name, values in facts.items():
        write_in_order(files[name], [values])


def _write_node_field(
    source: Source, name: str, row_of: np.ndarray | None, file: ArrayFile, scratch: Path
) -> None:
    ranges = _ranges(source.num_nodes, file)
    if row_of is None:
        write_in_order(file, (source.rows(name, *rows) for rows in ranges))
    else:
        pieces = ((row_of[slice(*rows)], {name: source.rows(name, *rows)}) for rows in ranges)
        write_scattered({name: file}, pieces, scratch)


def _row_order(
    offsets: np.ndarray, senders: np.ndarray, reorder: bool, partition: Partitioner | None
) -> tuple[np.ndarray, Shards | None]:
    """The source's ids by owner, and then by community."""
    ids = locality_order(offsets, senders) if reorder else np.arange(len(offsets) - 1)
    if partition is None:
        return ids, None
    owners = partition.owners(offsets, senders)
    starts = _offsets(np.bincount(owners, minlength=partition.devices))
    return ids[np.argsort(owners[ids], kind="stable")], Shards(partition.method, starts.tolist())


@contextmanager
def _by_source_id(
    source: Source, degrees: np.ndarray, file: ArrayFile, scratch: Path
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The offsets and the senders under the source's ids, sorted into `file` and mapped."""
    offsets = _offsets(degrees)
    _write_edges(source, offsets, None, {"senders": file}, scratch)
    senders = np.load(file.path, mmap_mode="r")
    done = threading.Event()

    def release() -> None:
        while not done.wait(_RELEASE_SECONDS):
            release_pages(senders)

    # A search reads the map from end to end, which would leave every edge resident.
    releaser = threading.Thread(target=release)
    releaser.start()
    try:
        yield offsets, senders
    finally:
        done.set()
        releaser.join()

"""The store's format: its manifest, and the chain of checksums that starts there.

The manifest has a checksum of its own text and one of `checksums.npy`, which has one for each block
of every other file, header included. All are XXH3, 64 bits.
"""

import io
import json
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from nearhop.data.source import Source
from nearhop.data.store.names import Names
from nearhop.errors import NearhopError
from nearhop.graph.graph import EDGE_FIELDS, NODE_FIELDS

VERSION = 2
MANIFEST = "nearhop-store.json"
CHECKSUMS = "checksums.npy"
BLOCK_BYTES = 1 << 16
DEGREE_FACTS = ("self_loops", "in_weight", "loop_weight")
_IDS = ("edge_ids", "node_ids", "user_ids")
ARRAYS = ("offsets", "senders", *_IDS, *DEGREE_FACTS, *NODE_FIELDS, *EDGE_FIELDS)
FILES = frozenset({MANIFEST, CHECKSUMS, *(f"{name}.npy" for name in ARRAYS)})


@dataclass(frozen=True)
class ArrayFile:
    """An .npy file in C order, whose rows begin `start` bytes in."""

    path: Path
    dtype: np.dtype
    shape: tuple[int, ...]
    start: int

    def position(self, row: int) -> int:
        return self.start + int(row) * math.prod(self.shape[1:]) * self.dtype.itemsize

    @property
    def size(self) -> int:
        return self.position(self.shape[0])


@dataclass(frozen=True)
class Shards:
    """A stored partition: by `method`, device i owns rows `starts[i]` to `starts[i + 1]`."""

    method: str
    starts: Sequence[int]


@dataclass(frozen=True)
class Manifest:
    """What a store holds. `files` and their blocks' `checksums` are by the name of the array."""

    num_nodes: int
    num_edges: int
    notes: tuple[str, ...]
    files: Mapping[str, ArrayFile]
    checksums: Mapping[str, np.ndarray]
    shards: Shards | None
    classes: tuple[str, ...] | None
    columns: tuple[str, ...] | None


def is_store(path: str | os.PathLike[str]) -> bool:
    """Whether `path` is a store's folder, sound or not."""
    return any(os.path.isfile(Path(path, name)) for name in (MANIFEST, CHECKSUMS))


def damaged(file: Path, cause: str) -> NearhopError:
    return NearhopError(
        f"the store {file.parent} is damaged: {file.name} {cause}; prepare or copy it again"
    )


def block_checksums(data: bytes | np.ndarray) -> list[int]:
    view = memoryview(data)  # type: ignore[arg-type]
    starts = range(0, len(view), BLOCK_BYTES)
    return [xxh3_64_intdigest(view[start : start + BLOCK_BYTES]) for start in starts]


def write_manifest(
    folder: Path, source: Source, names: Names, files: list[ArrayFile], shards: Shards | None
) -> None:
    """Take the checksums of the finished files, and describe them."""
    checksums: list[int] = []
    arrays = {}
    for file in files:
        arrays[file.path.stem] = {
            "dtype": file.dtype.str,
            "shape": file.shape,
            "start": file.start,
            "first_block": len(checksums),
        }
        with file.path.open("rb") as stream:
            while data := stream.read(16 * BLOCK_BYTES):
                checksums += block_checksums(data)
    np.save(folder / CHECKSUMS, np.array(checksums, np.uint64))
    fields = {
        "version": VERSION,
        "num_nodes": source.num_nodes,
        "num_edges": source.num_edges,
        "notes": source.notes,
        "classes": names.classes,
        "columns": names.columns,
        "shards": shards and asdict(shards),
        "arrays": arrays,
        "checksums": xxh3_64_hexdigest((folder / CHECKSUMS).read_bytes()),
    }
    (folder / MANIFEST).write_text(json.dumps(fields | {"digest": _digest(fields)}, indent=1))


def read_manifest(folder: Path) -> Manifest:
    """The verified manifest of a store whose files all have the right size."""
    fields = _read_fields(folder / MANIFEST)
    table = _existing(folder / CHECKSUMS).read_bytes()
    if xxh3_64_hexdigest(table) != fields["checksums"]:
        raise damaged(folder / CHECKSUMS, "fails its checksum")
    every_block = np.load(io.BytesIO(table))
    files, checksums = {}, {}
    for name, array in fields["arrays"].items():
        path = _existing(folder / f"{name}.npy")
        file = ArrayFile(path, np.dtype(array["dtype"]), tuple(array["shape"]), array["start"])
        if (size := path.stat().st_size) != file.size:
            fault = "is truncated" if size < file.size else "is too long"
            raise damaged(path, f"{fault}, with {size:,} bytes in place of {file.size:,}")
        files[name], checksums[name] = file, every_block[array["first_block"] :]
    # Version 1 has none of these three.
    shards, classes, columns = map(fields.get, ("shards", "classes", "columns"))
    return Manifest(
        fields["num_nodes"],
        fields["num_edges"],
        tuple(fields["notes"]),
        files,
        checksums,
        None if shards is None else Shards(**shards),
        None if classes is None else tuple(classes),
        None if columns is None else tuple(columns),
    )


def _read_fields(path: Path) -> dict[str, Any]:
    text = _existing(path).read_bytes()
    try:
        fields = json.loads(text)
        newer = fields["version"] > VERSION
    except (ValueError, KeyError, TypeError) as error:
        raise damaged(path, "is truncated or not a manifest") from error
    if newer:
        raise NearhopError(
            f"the store {path.parent} has format version {fields['version']}, and this nearhop "
            f"reads up to {VERSION}; upgrade nearhop, or prepare the graph again"
        )
    if fields.pop("digest", None) != _digest(fields):
        raise damaged(path, "fails its checksum")
    return fields


def _digest(fields: dict[str, Any]) -> str:
    return xxh3_64_hexdigest(json.dumps(fields, sort_keys=True).encode())


def _existing(path: Path) -> Path:
    if not path.is_file():
        raise damaged(path, "is missing")
    return path

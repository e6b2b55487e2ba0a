"""A table with a row for each node: its id, its predicted class, and any further numbers."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from nearhop.data.atomic import atomic_file
from nearhop.errors import NearhopError

_PIECE_VALUES = 2**21
_THREADS = min(os.cpu_count() or 1, 8)

Piece = Callable[[int], Any]


class _TrialOver(Exception):
    """Leaves `atomic_file` without putting anything in place."""


def check_destination(path: Path) -> None:
    """Raise now what `write_predictions` would raise about the name and the folder."""
    _writer(path)
    with suppress(_TrialOver), atomic_file(path):
        raise _TrialOver


def write_predictions(
    path: Path,
    scores: np.ndarray,
    prefix: str = "",
    values: Callable[[slice], np.ndarray] | None = None,
) -> None:
    """Write CSV or Parquet, by the suffix. The file appears whole or not at all.

    Args:
        scores: A row for each node, whose largest column is its `prediction`.
        values: For a range of nodes, a matrix that fills the columns `PREFIX_0`, `PREFIX_1`, ...
    """
    import pyarrow

    def further(rows: slice) -> np.ndarray:
        found = np.empty((0, 0)) if values is None else values(rows)
        return np.ascontiguousarray(found.T, np.result_type(found.dtype, np.float32))

    names = ["id", "prediction", *(f"{prefix}_{i}" for i in range(len(further(slice(0, 1)))))]
    step = max(_PIECE_VALUES // len(names), 1)

    def piece(start: int) -> pyarrow.Table:
        rows = slice(start, start + step)
        predictions = scores[rows].argmax(1)
        ids = np.arange(start, start + len(predictions))
        return pyarrow.table([ids, predictions, *further(rows)], names)

    write = _writer(path)
    with atomic_file(path) as new, new.open("wb") as file:
        write(file, piece, range(0, max(len(scores), 1), step))


def _write_csv(file: BinaryIO, piece: Piece, starts: Sequence[int]) -> None:
    from pyarrow import BufferOutputStream, csv

    def text(start: int) -> Any:
        options = csv.WriteOptions(
            include_header=start == 0, batch_size=8192, quoting_header="none"
        )
        csv.write_csv(piece(start), sink := BufferOutputStream(), options)
        return sink.getvalue()

    # Turning numbers into digits takes far longer than writing them. Few pieces wait in memory.
    with ThreadPoolExecutor(_THREADS) as pool:
        for i in range(0, len(starts), 2 * _THREADS):
            file.writelines(pool.map(text, starts[i : i + 2 * _THREADS]))


def _write_parquet(file: BinaryIO, piece: Piece, starts: Sequence[int]) -> None:
    from pyarrow.parquet import ParquetWriter

    with ParquetWriter(file, piece(0).schema, use_dictionary=["prediction"]) as writer:
        for start in starts:
            writer.write_table(piece(start))


def _writer(path: Path) -> Callable[[BinaryIO, Piece, Sequence[int]], None]:
    # A link is written through, so its target's name is the one that counts.
    target = Path(os.path.realpath(path))
    if writer := {".csv": _write_csv, ".parquet": _write_parquet}.get(target.suffix.lower()):
        return writer
    raise NearhopError(f"{target} is not the name of a table; end it in .csv or .parquet")

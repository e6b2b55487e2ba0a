"""A table of predictions, written a piece at a time as CSV or Parquet."""

import csv
import io
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from nearhop.data.atomic import atomic_file
from nearhop.data.csv_text import inert
from nearhop.errors import NearhopError

_PIECE_VALUES = 2**21
_THREADS = min(os.cpu_count() or 1, 8)

Columns = Callable[[slice], dict[str, Any]]
"""A range of rows -> their part of each column, by name, as NumPy's or PyArrow's arrays."""
Piece = Callable[[int], Any]


class _TrialOver(Exception):
    """Leaves `atomic_file` without putting anything in place."""


def check_destination(path: Path) -> None:
    """Raise now what `write_predictions` would raise about the name and the folder."""
    _writer(path)
    with suppress(_TrialOver), atomic_file(path):
        raise _TrialOver


def write_predictions(path: Path, rows: int, columns: Columns) -> None:
    """Write CSV or Parquet, by the suffix. The file appears whole or not at all."""
    import pyarrow

    step = max(_PIECE_VALUES // len(columns(slice(0, min(rows, 1)))), 1)

    def piece(start: int) -> pyarrow.Table:
        return pyarrow.table(columns(slice(start, min(start + step, rows))))

    write = _writer(path)
    with atomic_file(path) as new, new.open("wb") as file:
        write(file, piece, range(0, max(rows, 1), step))


def _write_csv(file: BinaryIO, piece: Piece, starts: Sequence[int]) -> None:
    import pyarrow
    from pyarrow.csv import WriteOptions, write_csv

    def text(start: int) -> Any:
        table, sink = piece(start), pyarrow.BufferOutputStream()
        if start == 0:  # PyArrow would quote every name.
            csv.writer(header := io.StringIO(), lineterminator="\n").writerow(table.column_names)
            sink.write(header.getvalue().encode())
        cells = [inert(c) if c.type == pyarrow.string() else c for c in table.columns]
        options = WriteOptions(include_header=False, batch_size=8192)
        write_csv(pyarrow.table(cells, table.column_names), sink, options)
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

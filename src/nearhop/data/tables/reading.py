"""From a CSV, TSV, whitespace-separated or Parquet file to a `Table`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from nearhop.data.memory import EDGE_BYTES, check_fits
from nearhop.data.options import Options
from nearhop.data.tables.dialect import sniff
from nearhop.data.tables.header import names_columns, starts_with_header
from nearhop.data.tables.table import Table
from nearhop.data.tables.text import read_cells
from nearhop.errors import NearhopError


def read_table(path: Path, ids: int, options: Options, known: Any = None) -> Table:
    """Args:
    ids: How many columns hold node ids: 2 in an edge table, and 1 in a node table.
    known: The ids of the nodes, if they are settled, which tell an edge from a header.
    """
    with path.open("rb") as file:
        is_parquet = file.read(4) == b"PAR1"
    try:
        table = _parquet(path) if is_parquet else _text(path, ids, options, known)
    except (OSError, pa.ArrowException) as error:
        if isinstance(error, MemoryError):
            raise
        cause = " ".join(str(error).split())[:120]
        raise NearhopError(f"{path} is truncated or damaged ({cause}); copy it again") from error
    if not len(table.rows):
        raise NearhopError(f"{path} has no rows; export it again")
    return table


def _text(path: Path, ids: int, options: Options, known: Any) -> Table:
    is_header = partial(names_columns, ids=ids, options=options)
    dialect = sniff(
        path, options.encoding, lambda row: options.header is not False and is_header(row)
    )
    cells, rows = read_cells(path, dialect, options.encoding)
    notes = []
    if dialect.titles:
        lines = f"{len(dialect.titles)} lines, from " if dialect.titles[1:] else ""
        notes.append(f"Skipped {lines}{dialect.titles[0][:40]!r} above the table in {path.name}.")
    table = Table(path, cells.columns, dialect.names, rows, tuple(notes))
    if table.names or not len(rows) or len(table.used) < ids:
        return table
    if options.header or (options.header is None and starts_with_header(table, ids, known)):
        return table.under_header()
    return replace(table, notes=(*notes, f"Read the first row of {path.name} as data."))


def _parquet(path: Path) -> Table:
    from pyarrow.parquet import ParquetFile

    with ParquetFile(path) as file:
        facts = file.metadata
        size = facts.num_rows * (8 * facts.num_columns + EDGE_BYTES)
        check_fits(f"{path}, of {facts.num_rows:,} rows,", size)
        table = file.read()
    # pandas writes its index last. It comes first here, as it does in a CSV.
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    order = sorted(range(table.num_columns), key=lambda i: table.column_names[i] not in index)
    table = table.select(order)
    names = ["" if name.startswith("__index_level_") else name for name in table.column_names]
    columns = [
        column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
        for column in table.columns
    ]
    return Table(path, columns, names, range(1, len(table) + 1))

"""The cells of a text table, as the strings that the file has, with the row of each."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from nearhop.data.memory import EDGE_BYTES, check_fits
from nearhop.data.tables.dialect import BLANKS, COMMENT, Dialect, cells, too_wide
from nearhop.data.tables.streams import encoding_of, open_bytes, unpacked_size
from nearhop.errors import NearhopError

_BLOCK_BYTES = 1 << 22
_NO_SEPARATOR = "\x1f"
_CELL_BYTES = 8  # A string's offset, and the number or the code that it becomes.

Rows = range | np.ndarray


def read_cells(path: Path, dialect: Dialect, encoding: str | None) -> tuple[pa.Table, Rows]:
    """Short rows are filled up. Blank rows, comments and repeats of the header are left out."""
    size = unpacked_size(path)
    count = size / dialect.line_bytes
    needed = size + count * (_CELL_BYTES * dialect.width + EDGE_BYTES)
    check_fits(f"{path}, of about {count:,.0f} rows,", needed)

    encoding = encoding_of(path, encoding).replace("utf-8-sig", "utf-8")  # pyarrow drops the mark.
    try:
        if dialect.separator == BLANKS and not dialect.quoted:
            table = _split_at_blanks(path, dialect, encoding)
        else:
            table = _parse_any(path, dialect, encoding)
    except (pa.ArrowInvalid, UnicodeError) as error:
        raise _explained(path, error, encoding) from error
    rows = range(dialect.start + 1, dialect.start + 1 + len(table))
    if rows and table[-1][-1].as_py().count("\n") and table[-1][-1].as_py().endswith("\n"):
        raise NearhopError(f"{path}, row {rows[-1]}: a quote is never closed; close or remove it")
    junk = _junk(table, dialect)
    if not junk.any():
        return table, rows
    return table.filter(~junk), np.flatnonzero(~junk) + rows.start


def _parse(path: Path, start: int, width: int, encoding: str, **layout: Any) -> pa.Table:
    names = [str(i) for i in range(width)]
    threads = "invalid_row_handler" not in layout  # Rows have no numbers in parallel.
    with open_bytes(path) as stream:
        return csv.read_csv(
            stream,
            csv.ReadOptions(
                use_threads=threads,
                block_size=_BLOCK_BYTES,
                skip_rows=start,
                column_names=names,
                encoding=encoding,
            ),
            csv.ParseOptions(ignore_empty_lines=False, **layout),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )


def _parse_any(path: Path, dialect: Dialect, encoding: str) -> pa.Table:
    """Parse in parallel and, if some row does not fit, once more to mend or to name it."""
    width, where = dialect.width, (path, dialect.start, dialect.width, encoding)
    try:
        return _parse(*where, delimiter=dialect.separator, newlines_in_values=dialect.quoted)
    except pa.ArrowInvalid:
        misfits: dict[int, list[str]] = {}

    def keep(row: csv.InvalidRow) -> str:
        if "\n" in row.text.rstrip():
            faults.append(
                NearhopError(f"{path}, row {row.number}: a quote is never closed; mend it")
            )
        found = [] if re.match(COMMENT, row.text) else cells(row.text, dialect.separator)
        if any(found[width:]):
            faults.append(too_wide(path, row.number, len(found), width))
        misfits[row.number - dialect.start - 1] = [*found, *[""] * width][:width]
        return "error" if faults else "skip"

    faults: list[NearhopError] = []
    try:
        table = _parse(
            *where, delimiter=dialect.separator, newlines_in_values=True, invalid_row_handler=keep
        )
    except pa.ArrowInvalid as error:
        raise (faults[0] if faults else error) from None
    mended = [pa.array([row[i] for row in misfits.values()], pa.string()) for i in range(width)]
    table = pa.concat_tables([table, pa.table(mended, table.column_names)])
    places = np.fromiter(misfits, int)
    return table.take(np.argsort(np.r_[np.delete(np.arange(len(table)), places), places]))


def _split_at_blanks(path: Path, dialect: Dialect, encoding: str) -> pa.Table:
    lines = _parse(path, dialect.start, 1, encoding, delimiter=_NO_SEPARATOR, quote_char=False)[0]
    words = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
    counts = pc.list_value_length(words).to_numpy()
    for row in np.flatnonzero(counts > dialect.width).tolist():
        if not re.match(COMMENT, lines[row].as_py()):
            raise too_wide(path, dialect.start + row + 1, counts[row], dialect.width)
    flat, firsts = pc.list_flatten(words), np.cumsum(counts) - counts
    places = (pa.array(firsts + i, mask=counts <= i) for i in range(dialect.width))
    return pa.table({str(i): flat.take(at).fill_null("") for i, at in enumerate(places)})


def _junk(table: pa.Table, dialect: Dialect) -> np.ndarray:
    # Every such row is known by its first cell, which spares the others a look.
    suspect = pc.less(table[0], "&")  # It is empty, or starts with a blank, # or %.
    if dialect.names:
        suspect = pc.or_(suspect, pc.equal(table[0], dialect.names[0]))
    junk = suspect.to_numpy().copy()
    if junk.any():
        rows = [pc.utf8_trim_whitespace(column) for column in table.filter(suspect).columns]
        joined = pc.binary_join_element_wise(*rows, _NO_SEPARATOR)
        fillers = [_NO_SEPARATOR * (dialect.width - 1), _NO_SEPARATOR.join(dialect.names or ())]
        comment = pc.match_substring_regex(rows[0], COMMENT)
        junk[junk] = pc.or_(pc.is_in(joined, pa.array(fillers)), comment).to_numpy()
    return junk


def _explained(path: Path, error: Exception, encoding: str) -> NearhopError:
    if isinstance(error, UnicodeError) or "UTF8" in str(error):
        row = "".join(f", row {number}" for number in re.findall(r"Row #(\d+)", str(error)))
        return NearhopError(
            f"{path}{row}: this is not {encoding} text; save it as UTF-8, or name its encoding, "
            "such as data.encoding=cp1252 for Excel's in western Europe and America"
        )
    if "Empty CSV" in str(error) or "Could not skip" in str(error):
        return NearhopError(f"{path} has no rows; export it again")
    return NearhopError(f"{path} is not a table ({str(error).splitlines()[0][:120]}); check it")

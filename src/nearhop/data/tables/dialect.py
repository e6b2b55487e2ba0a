"""How a text table is laid out, from its first lines: the separator, and where the table starts."""

import csv
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from nearhop.data.tables.streams import open_text
from nearhop.errors import NearhopError

COMMENT = r"^\s*[#%]([\s#%]|$)"  # "#python" is an id.
BLANKS = " "
"""As a separator, any run of spaces and tabs."""

_SEPARATORS = "\t;|,"  # The comma is last, as it may be another dialect's decimal mark.
_SAMPLE_ROWS = 100
_PREAMBLE_ROWS = 12
_LONGEST_LINE = 1 << 22


@dataclass(frozen=True)
class Dialect:
    """Attributes:
    start: The number of lines before the rows, the header's among them.
    names: The header, if its words show it to be one. Otherwise the first row may yet be one.
    titles: What stands above the table, apart from comments.
    line_bytes: The mean length of the sampled lines.
    """

    separator: str
    quoted: bool
    width: int
    start: int
    names: list[str] | None
    titles: list[str]
    line_bytes: float


def sniff(path: Path, encoding: str | None, is_header: Callable[[list[str]], bool]) -> Dialect:
    """`is_header` says whether a row's words are known as the names of columns."""
    lines, comments = _sample(path, encoding)
    if not lines:
        raise NearhopError(f"{path} has no rows; export it again")
    separator, width = _separator(list(lines.values()))
    rows = {number: cells(line, separator) for number, line in lines.items()}
    full = [n for n, row in rows.items() if sum(map(bool, row)) >= min(width, 2)] or [*rows]
    # A title of several words or cells is told from a row by its width.
    first = next((n for n in full if len(rows[n]) == width), full[0])
    header = _header(rows, full[:_PREAMBLE_ROWS], first, is_header)
    names, top, start = None, first, first
    if header is not None:
        names, top, start = _uncommented(rows[header]), header, header + 1
    elif first - 1 in comments:  # SNAP and numpy.savetxt name the columns in a comment.
        commented = cells(comments[first - 1].lstrip("#% "), separator)
        names = commented if len(commented) == width and is_header(commented) else None
    for number, row in rows.items():
        if number >= start and names and any(row[len(names) :]):
            raise too_wide(path, number + 1, len(row), len(names))
    return Dialect(
        separator,
        quoted=any('"' in line for line in lines.values()),
        width=max(width, len(names or ())),
        start=start,
        names=names,
        titles=[lines[number] for number, row in rows.items() if number < top and any(row)],
        line_bytes=sum(len(line) + 1 for line in lines.values()) / len(lines),
    )


def cells(line: str, separator: str) -> list[str]:
    if separator == BLANKS:
        line = line.replace("\t", " ").strip()
    try:
        row = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:  # One cell of a huge line.
        return [line]
    return [cell.strip() for cell in row]


def too_wide(path: Path, row: int, found: int, width: int) -> NearhopError:
    return NearhopError(
        f"{path}, row {row}: it has {found} cells, and the table has {width} columns; name every "
        "column, and put quotes round a cell that holds the separator"
    )


def _sample(path: Path, encoding: str | None) -> tuple[dict[int, str], dict[int, str]]:
    """The first lines with content, and the comments among them, by their number from 0."""
    lines: dict[int, str] = {}
    comments: dict[int, str] = {}
    with open_text(path, encoding) as text:
        for number, line in enumerate(iter(lambda: text.readline(_LONGEST_LINE), "")):
            if "\0" in line and not lines:
                raise NearhopError(f"{path} is not text; save the table as CSV or Parquet")
            if line.strip():
                (comments if re.match(COMMENT, line) else lines)[number] = line.rstrip("\n")
            if len(lines) == _SAMPLE_ROWS:
                break
    return lines, comments


def _separator(lines: list[str]) -> tuple[str, int]:
    """The separator under which most lines have one width, and that width."""

    def agreement(separator: str) -> tuple[int, int]:
        widths = Counter(len(cells(line, separator)) for line in lines)
        return max(((n, width) for width, n in widths.items() if width > 1), default=(0, 1))

    best = max(_SEPARATORS, key=lambda separator: agreement(separator)[0])
    # Spaces are common within cells, so they separate only where nothing else does.
    for separator in (best, BLANKS):
        if 2 * sum(len(cells(line, separator)) > 1 for line in lines) > len(lines):
            return separator, agreement(separator)[1]
    return best, agreement(best)[1]


def _header(
    rows: dict[int, list[str]], among: list[int], first: int, is_header: Callable[[list[str]], bool]
) -> int | None:
    """The first row that names columns. Below `first`, it must not look like data at all."""
    for number in among:
        row = rows[number]
        if is_header(_uncommented(row)):
            elsewhere = {cell for other in rows.values() if other != row for cell in other if cell}
            if number <= first or not any(c in elsewhere or c[:1].isdigit() for c in row):
                return number
    return None


def _uncommented(row: list[str]) -> list[str]:
    return [row[0].lstrip("#%"), *row[1:]]

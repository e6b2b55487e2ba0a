"""Whether a table's first row names its columns. The first `ids` columns hold node ids."""

import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from nearhop.data.options import Options, listed
from nearhop.data.tables.numbers import MISSING, NUMBER_LIKE
from nearhop.data.tables.table import Table, matches, plain, some
from nearhop.errors import NearhopError

SENDERS = ("source", "src", "from", "sender", "start", "head", "citing", "follower", "parent")
RECEIVERS = ("target", "dst", "dest", "destination", "to", "receiver", "end", "tail", "cited")
_NODE = "(node|vertex|user|item)?(id|idx|index|name)?"
_END = f"({'|'.join((*SENDERS, *RECEIVERS))}|followee|child)?{_NODE}"
_ROLES = ("weight", "weights", "label", "labels", "split")
_SAMPLE_ROWS = 100


def names_columns(row: list[str], ids: int, options: Options) -> bool:
    """Whether the row has the usual names of columns, or one that the options choose."""
    choices = (options.sender, options.receiver, options.weight)
    if ids == 1:
        choices = (options.id, options.split, *listed(options.label))  # type: ignore[assignment]
    chosen = {plain(choice) for choice in choices if isinstance(choice, str)}
    words = [plain(cell) for cell in row if plain(cell)]
    usual = all(re.fullmatch(_END if ids == 2 else _NODE, word) for word in words[:ids])
    roles = set(words[ids:]).intersection(_ROLES)
    return bool(words) and bool(usual or roles or chosen.intersection(words))


def starts_with_header(table: Table, ids: int, known: Any) -> bool:
    """Judge a first row by the rows below it, and by the `known` node ids if there are any."""
    columns = [table.text(column, _SAMPLE_ROWS) for column in table.used]
    first, below = [column[0].as_py() for column in columns], [column[1:] for column in columns]
    if first[0] == "" and all(first[1:]):  # pandas and R leave their row names untitled.
        return True
    others = [cell for column in below[:ids] for cell in column.to_pylist()]
    if not others or _like_ids(first[:ids], others):
        return False
    if ids == 2 and _names_a_node(table, first[:ids], known):
        return False
    if any(map(_text_above_numbers, first, below)):
        return True
    for cell, column in zip(first[ids:], below[ids:], strict=True):
        if re.fullmatch(NUMBER_LIKE, cell) or cell in column.to_pylist():
            return False
    if known is not None or all(re.search(r"\d", cell) for cell in others):
        return True
    if ids == 2 and _is_numbered_pair(*first[:2]):
        return True
    raise NearhopError(
        f"{table.path}, row {table.rows[0]}: {some(first)} may be the names of the columns or the "
        f"first {'edge' if ids == 2 else 'node'}; say which with data.header=true or false"
    )


def _like_ids(cells: list[str], others: list[str]) -> bool:
    """Whether a cell has many digits, or has its digits where another id has."""
    shapes = {re.sub(r"\d+", "0", other) for other in others}
    counts = {cell: sum(map(str.isdigit, cell)) for cell in cells}
    return any(
        cell.isdigit() or digits > 1 or (digits and re.sub(r"\d", "0", cell) in shapes)
        for cell, digits in counts.items()
    )


def _names_a_node(table: Table, cells: list[str], known: Any) -> bool:
    places = [known] if known is not None else [table.text(i)[1:] for i in table.used[:2]]
    return any(pc.any(pc.is_in(ids, pa.array(cells))).as_py() for ids in places)


def _text_above_numbers(cell: str, column: Any) -> bool:
    numbers = matches(column, NUMBER_LIKE)
    is_text = not re.fullmatch(f"{NUMBER_LIKE}|{MISSING}", cell, re.IGNORECASE)
    return bool(is_text and numbers.any() and (numbers | matches(column, MISSING)).all())


def _is_numbered_pair(first: str, second: str = "") -> bool:
    """As in author_a and author_b."""
    endings = plain(first[-1:] + second[-1:])
    return first[:-1] == second[:-1] != "" and endings in ("12", "01", "ab", "uv", "ij", "xy")

"""An edge table: which columns hold the two ends, and the weights."""

import numpy as np

from nearhop.data.options import Options
from nearhop.data.tables.header import RECEIVERS, SENDERS
from nearhop.data.tables.numbers import is_numeric, read_numbers
from nearhop.data.tables.table import Table, matches
from nearhop.errors import NearhopError

_WEIGHTS = ("weight", "weights", "edgeweight")
_PAIRS = (("source", "target"), ("src", "dst"), ("from", "to"), ("sender", "receiver"))
_EARLIEST_TIME = 1e8  # As a Unix time, 1973.


def end_columns(table: Table, options: Options) -> list[int]:
    """The chosen columns, a pair such as source and target, or the first two after row numbers."""
    free = list(table.used)
    if len(free) < 2:
        raise NearhopError(
            f"{table.path} has one column, and an edge has two ends; separate them with commas, "
            "semicolons, tabs or spaces"
        )
    if len(free) > 3 and len(free) - len(table.rows) in (0, 1) and _holds_bits(table, free[1:]):
        raise NearhopError(
            f"{table.path} is an adjacency matrix; give a row for each edge, or an .mtx or .npz"
        )
    if table.names and not table.name(free[0]) and free[2:] and is_numeric(table, free[0]):
        del free[0]
    chosen = {
        key: table.find(choice, key)
        for key in ("sender", "receiver")
        if (choice := getattr(options, key)) is not None
    }
    for pair in () if chosen else _PAIRS:
        found = [column for name in pair for column in table.named([name])[:1]]
        # After two other columns, such a pair may describe the edge, as dates from and to do.
        if len(found) == 2 and min(found) in free[:2]:
            return found
    rest = (column for column in free if column not in chosen.values())
    ends = [chosen[key] if key in chosen else next(rest) for key in ("sender", "receiver")]
    if ends[0] == ends[1]:
        raise NearhopError("data.sender and data.receiver are the same column; change one")
    if not chosen and set(ends).intersection(table.named(_WEIGHTS)):
        raise NearhopError(
            f"{table.path}: its first columns, {table.titles(ends)}, are not the two ends of an "
            "edge; name those with data.sender and data.receiver"
        )
    named = [*table.named(SENDERS)[:1], *table.named(RECEIVERS)[:1]]
    if not chosen and len(named) == 2 and set(named) != set(ends):
        raise NearhopError(
            f"{table.path}: the ends of an edge may be its first columns, {table.titles(ends)}, or "
            f"{table.titles(named)}; say which with data.sender and data.receiver"
        )
    return ends


def read_weights(
    table: Table, ends: list[int], options: Options
) -> tuple[np.ndarray | None, list[str]]:
    """The weights, if there are any, and notes on what each column was taken for."""
    others = [column for column in table.used if column not in ends]
    column = _weight_column(table, others, options)
    weights, weighted = None, ""
    if column is not None:
        [weights] = read_numbers(table, [column], options.decimal, "set data.weight=false")
        problem = "{} is no weight; fill it in, or set data.weight=false"
        table.require(~np.isnan(weights), column, problem)
        weights, weighted = weights.astype(np.float32), f", with {table.title(column)} as weights"
    what = " to ".join(map(table.title, ends)) + weighted
    notes = [
        f"Read {len(table.rows):,} edges in {table.path.name}, from {what}.",
        *table.notes,
    ]
    if unused := [other for other in others if other != column]:
        notes.append(f"Ignored {table.titles(unused)} in {table.path.name}; see data.weight.")
    return weights, notes


def _weight_column(table: Table, others: list[int], options: Options) -> int | None:
    if options.weight is not None:
        return None if options.weight is False else table.find(options.weight, "weight")
    if table.names:
        return next((column for column in table.named(_WEIGHTS) if column in others), None)
    # Untitled, a third column may also hold signs or times, as several of SNAP's do.
    if len(others) == 1 and is_numeric(table, others[0]):
        [values] = read_numbers(table, others, options.decimal)
        if not ((values < 0) | (values >= _EARLIEST_TIME)).any():
            return others[0]
    return None


def _holds_bits(table: Table, columns: list[int]) -> bool:
    return all(matches(table.text(column), r"[01](\.0*)?").all() for column in columns)

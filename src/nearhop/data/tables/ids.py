"""From the user's node ids to numbers from 0. Ids are compared as text, so 007 is not 7.

An accented letter is the same whether it is stored as one character or, as macOS does, as two.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearhop.data.tables.dictionary import dictionary_encode
from nearhop.data.tables.table import Table, matches

_INTEGER = r"0|-?[1-9]\d{0,17}"  # What int64 gives back letter for letter.


def encode(table: Table, column: int) -> tuple[np.ndarray, pa.Array]:
    """Each row's place in a list of the column's values, and that list as text.

    Only the list is cleaned, which is far shorter. It may therefore hold a value twice.
    """
    table.text(column, 1)  # It refuses a type that has no text.
    codes, values = dictionary_encode(table.columns[column])
    return codes, table.as_text(values, column)


def distinct_ids(table: Table, column: int) -> pa.Array:
    """A node table's ids, by row."""
    codes, ids = _encode_ids(table, column)
    ids = ids.take(codes)
    first = places(ids, ids)
    if (repeats := np.flatnonzero(first != np.arange(len(ids)))).size:
        raise table.fault(
            repeats[0],
            column,
            f"the node {{}} is also in row {table.rows[first[repeats[0]]]}; give each node one "
            "row, or set data.id if the ids are in another column",
        )
    return ids


def number_ends(
    table: Table, columns: Sequence[int], known: pa.Array | None, unknown: str = ""
) -> tuple[list[np.ndarray], pa.Array]:
    """The columns as node numbers, and the id of each number.

    Args:
        known: The nodes in their order. By default they are those of the columns, sorted.
        unknown: The problem with an id, `{}`, that is not known.
    """
    with ThreadPoolExecutor(len(columns)) as pool:
        codes, lists = zip(*pool.map(partial(_encode_ids, table), columns), strict=True)
        if known is None:
            _check_spelt_alike(table, columns, lists)
            numbers, known = _sorted_numbers(pa.concat_arrays(lists))
        else:
            numbers = places(pa.concat_arrays(lists), known)
        tables = np.split(numbers, np.cumsum([len(ids) for ids in lists[:-1]]))
        ends = list(pool.map(np.take, tables, codes))
    if numbers.min() < 0:
        missing = np.stack(ends, axis=1) < 0
        row, end = np.argwhere(missing)[0]
        count = missing.any(axis=1).sum()
        more = f" ({count - 1:,} more rows have such ids)" if count > 1 else ""
        raise table.fault(row, columns[end], unknown + more)
    return ends, known


def places(ids: pa.Array, among: pa.Array) -> np.ndarray:
    """Where each id first stands `among` the others, or -1."""
    return pc.index_in(_composed(ids), _composed(among)).fill_null(-1).to_numpy()


def id_order(ids: pa.Array) -> np.ndarray:
    """The order by value if all are integers, and else by letters."""
    return pc.sort_indices(ids.cast(pa.int64()) if _all_match(ids, _INTEGER) else ids).to_numpy()


def as_node_ids(ids: pa.Array) -> np.ndarray | None:
    """The ids as `Graph.node_ids` holds them."""
    if not _all_match(ids, _INTEGER):
        return ids.to_numpy(zero_copy_only=False)
    numbers = ids.cast(pa.int64()).to_numpy().copy()
    return None if (numbers == np.arange(len(numbers))).all() else numbers


def _encode_ids(table: Table, column: int) -> tuple[np.ndarray, pa.Array]:
    codes, ids = encode(table, column)
    faults: tuple[tuple[Any, str], ...] = (
        (pc.equal(ids, ""), "there is no id; fill it in, or delete the row"),
        (pc.match_substring(ids, "\n"), "the id {} runs over several lines; close its quote"),
    )
    for wrong, problem in faults:
        if pc.any(wrong).as_py():
            table.require(~np.asarray(wrong)[codes], column, problem)
    return codes, ids


def _sorted_numbers(ids: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """Each id's number, and the distinct ids in order, spelt as they are given."""
    codes, distinct = dictionary_encode(pa.chunked_array([_composed(ids)]))
    order = id_order(distinct)
    rank, spelling = np.empty((2, len(order)), np.int32)
    rank[order], spelling[codes] = np.arange(len(order)), np.arange(len(codes))
    return rank[codes], ids.take(spelling[order])


def _check_spelt_alike(table: Table, columns: Sequence[int], lists: Sequence[pa.Array]) -> None:
    """A column that has been floats in pandas has 7.0 where the other has 7."""
    for column, ids, others in zip(columns, lists, lists[::-1], strict=True):
        if _all_match(ids, rf"({_INTEGER})\.0") and _all_match(others, _INTEGER):
            problem = (
                "{} may be a node of its own, or the one that the other column writes without .0; "
                "write both columns alike, or list the nodes in data.nodes"
            )
            raise table.fault(0, column, problem)


def _composed(ids: pa.Array) -> pa.Array:
    return ids if pc.all(pc.string_is_ascii(ids)).as_py() else pc.utf8_normalize(ids, "NFC")


def _all_match(ids: pa.Array, pattern: str) -> bool:
    return all(matches(ids[:stop], pattern).all() for stop in (1, None))

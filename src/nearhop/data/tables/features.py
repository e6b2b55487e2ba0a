"""Node features: a node table's columns of numbers, or a JSON object of lists."""

import json
import re
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearhop.data.memory import check_fits
from nearhop.data.options import Options, listed
from nearhop.data.tables.ids import id_order, places
from nearhop.data.tables.numbers import is_numeric, read_numbers
from nearhop.data.tables.streams import open_text, unpacked_size
from nearhop.data.tables.table import Table
from nearhop.errors import NearhopError

_ID_NAME = r"(?i:(.*[\W_])?(id|idx)|(node)?(id|index)|unnamed: \d+)|.*[a-z](Id|ID)"
_SPLIT_NAMES = ("split", "trainmask", "valmask", "testmask")
_JSON_GROWTH = 12  # Python's objects, against their text.

_LARGE = 100


class Features(NamedTuple):
    x: np.ndarray | None
    columns: tuple[str, ...] | None
    notes: list[str]


def from_columns(table: Table, taken: dict[int, str], options: Options) -> Features:
    """`taken` gives the role of each column that has another, such as "the label"."""
    columns, notes = _choose(table, taken, options)
    if not columns:
        return Features(None, None, notes)
    scalars = [column for column in columns if not _is_list(table, column)]
    parts = dict(zip(scalars, read_numbers(table, scalars, options.decimal), strict=True))
    parts |= {column: _vectors(table, column) for column in columns if column not in parts}
    blocks = [parts[column].reshape(len(table.rows), -1) for column in columns]
    for column, block in zip(columns, blocks, strict=True):
        if options.fill is None:
            problem = "{} is no number; fill it in, or give all such cells one with data.fill=0"
            table.require(~np.isnan(block).any(axis=1), column, problem)
    x = np.ascontiguousarray(np.concatenate([block.T for block in blocks], dtype=np.float32).T)
    notes.insert(0, f"Took {table.titles(columns)} as {x.shape[1]:,} features.")
    if (blank := np.isnan(x)).any():
        x[blank] = options.fill
        notes.append(f"Filled {blank.sum():,} missing features with {options.fill}.")
    if large := [c for c, part in parts.items() if (np.abs(part) > _LARGE).any()]:
        notes.append(
            f"Features are not scaled, and numbers above {_LARGE} can ruin training; if the scores "
            f"are poor, standardise {table.titles(large)}."
        )
    names = [[table.title(c)] * block.shape[1] for c, block in zip(columns, blocks, strict=True)]
    return Features(x, tuple(chain.from_iterable(names)), notes)


def _choose(table: Table, taken: dict[int, str], options: Options) -> tuple[list[int], list[str]]:
    ignored = [table.find(choice, "ignore") for choice in listed(options.ignore)]
    chosen = options.features
    if chosen is None and options.like and options.like.columns:
        chosen = list(dict.fromkeys(options.like.columns))
    if chosen is not None:
        columns = [table.find(choice, "features") for choice in listed(chosen)]
        for column in set(columns).intersection(taken):
            raise NearhopError(
                f"{table.title(column)} is {taken[column]}, and cannot be a feature too; "
                "take it out of data.features"
            )
        return [column for column in columns if column not in ignored], []

    free = [column for column in table.used if column not in taken and column not in ignored]
    # An untitled first column holds the row numbers of pandas or R.
    ids = [c for c in free if re.fullmatch(_ID_NAME, table.name(c) or "id" * (c < min(taken)))]
    splits = [c for c in table.named(_SPLIT_NAMES) if c in free]
    free = [c for c in free if c not in (*ids, *splits)]
    columns = [c for c in free if _is_list(table, c) or is_numeric(table, c)]
    text = sorted(set(free) - set(columns))
    left = ((ids, "named like an id"), (splits, "named like a split"), (text, "not numbers"))
    return columns, [
        f"Left out of the features, as {why}: {table.titles(c)}." for c, why in left if c
    ]


def _is_list(table: Table, column: int) -> bool:
    kind = getattr(table.columns[column].type, "value_type", pa.null())
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind))


def _vectors(table: Table, column: int) -> np.ndarray:
    lengths = pc.list_value_length(table.columns[column]).fill_null(0).to_numpy()
    if (lengths != lengths.max()).any():
        raise NearhopError(
            f"{table.path}, row {lengths.argmin() + 1}, column {column + 1}: the list has "
            f"{lengths.min()} numbers, and others have {lengths.max()}; make them one length"
        )
    return pc.list_flatten(table.columns[column]).cast(pa.float32(), safe=False).to_numpy()


def from_json(path: Path, known: pa.Array | None, options: Options) -> tuple[Features, pa.Array]:
    """The features in `{"ID": [...], ...}`, and the nodes: those `known`, or else its own.

    A list holds the numbers of the features that are 1, as in MUSAE (Rozemberczki, Allen and
    Sarkar, 2019). Lists of one length that cannot be such sets are the features themselves.
    """
    keys, lists = _read_lists(path, options.encoding)
    known = keys.take(id_order(keys)) if known is None else known
    rows = places(keys, known)
    for wrong, problem in (
        (rows < 0, "is not in the node table; add it there"),
        (places(keys, keys) != np.arange(len(keys)), "is listed twice; remove one"),
    ):
        if wrong.any():
            raise NearhopError(f"{path}: the node {keys[wrong.argmax()].as_py()!r} {problem}")
    lengths = np.array([len(entries) for entries in lists])
    values = np.fromiter(chain.from_iterable(lists), np.float64)
    indexes = (values >= 0) & (values < 2**63) & (values == np.round(values))
    columns: np.ndarray
    if lengths.min() == lengths.max() and not (indexes.all() and _are_sets(lists)):
        width, what = int(lengths[0]), "as they stand"
        columns, entries = np.tile(np.arange(width), len(rows)), values
    elif indexes.all():
        width = max(int(values.max(initial=0)) + 1, options.like.width if options.like else 0)
        columns, entries, what = values, np.ones(1), "each 1 where a node lists it"
    else:
        key = keys[np.searchsorted(np.cumsum(lengths), indexes.argmin(), "right")].as_py()
        raise NearhopError(
            f"{path}: the node {key!r} lists {values[indexes.argmin()]:g}; list features by their "
            "numbers from 0, or give every node as many values"
        )
    shape = f"{len(known):,} nodes of {width:,} features"
    check_fits(
        f"{path}: {shape}", 4 * len(known) * width, "number the features from 0, or keep fewer"
    )
    x = np.zeros((len(known), width), np.float32)
    x[np.repeat(rows, lengths), columns.astype(np.int64)] = entries
    notes = [f"Read {width:,} features in {path.name}, {what}."]
    if absent := len(known) - len(keys):
        notes.append(f"{absent:,} nodes are not in {path.name}, and get zeros.")
    return Features(x, None, notes), known


def _are_sets(lists: list[list[float]]) -> bool:
    return all(len(set(entries)) == len(entries) for entries in lists)


def _read_lists(path: Path, encoding: str | None) -> tuple[pa.Array, list[list[float]]]:
    check_fits(str(path), _JSON_GROWTH * unpacked_size(path))
    with open_text(path, encoding) as text:
        try:
            content = json.load(text, object_pairs_hook=tuple, parse_int=float, parse_constant=str)
        except (json.JSONDecodeError, RecursionError) as error:
            raise NearhopError(f"{path} is not JSON ({error}); mend it") from error
    if not isinstance(content, tuple) or not content:
        raise NearhopError(f'{path} does not map ids to lists; write {{"ID": [0, 5], ...}}')
    for key, entries in content:
        if not isinstance(entries, list) or not all(type(entry) is float for entry in entries):
            raise NearhopError(f"{path}: the node {key!r} has no list of numbers; give it one")
    return pa.array([key.strip() for key, _ in content]), [entries for _, entries in content]

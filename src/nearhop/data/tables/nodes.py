"""A node table: which columns hold the id, the labels and the split. The rest may be features."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearhop.data.options import Options, listed
from nearhop.data.tables.features import from_columns
from nearhop.data.tables.ids import distinct_ids
from nearhop.data.tables.labels import read_labels
from nearhop.data.tables.numbers import MISSING, is_numeric, read_numbers
from nearhop.data.tables.reading import read_table
from nearhop.data.tables.table import Table, matches, plain
from nearhop.errors import NearhopError
from nearhop.graph.graph import MASKS

_IDS = ("id", "node", "nodeid")
_LABELS = ("label", "labels", "class", "target")
_PARTS = ("train(ing)?", "val(id(ation)?)?|dev", "test(ing)?")


class Nodes(NamedTuple):
    ids: pa.Array
    fields: dict[str, Any]
    notes: list[str]


def read_nodes(path: Path, options: Options, with_features: bool) -> Nodes:
    """The nodes in the table's order. `fields` are those of `Graph` that the table fills."""
    table = read_table(path, 1, options)
    id_column = _id_column(table, options)
    ids = distinct_ids(table, id_column)
    notes = [f"Read {len(ids):,} nodes in {path.name}, by {table.title(id_column)}.", *table.notes]
    taken = {id_column: "the id"}

    fields, split = _read_split(table, taken, options)
    taken |= dict.fromkeys(split, "the split")
    if split:
        notes.append(f"Took the split from {table.titles(split)}.")
    if not (options.like and options.like.columns):
        labels = _label_columns(table, taken, options)
        for column in set(labels).intersection(taken):
            raise NearhopError(
                f"{path}: {table.title(column)} is {taken[column]}, and cannot be the label too; "
                "change data.label or data.id"
            )
        taken |= dict.fromkeys(labels, "the label")
        if labels:
            fields["y"], fields["classes"], told = read_labels(table, labels, options)
            notes += told
    if with_features:
        fields["x"], fields["columns"], told = from_columns(table, taken, options)
        notes += told
    elif unused := [column for column in table.used if column not in taken]:
        notes.append(f"Ignored {table.titles(unused)} in {path.name}.")
    return Nodes(ids, fields, notes)


def _id_column(table: Table, options: Options) -> int:
    if options.id is not None:
        return table.find(options.id, "id")
    first = table.used[0]
    if plain(table.name(first)).endswith((*_IDS, "name")):
        return first
    return next(iter(table.named(_IDS)), first)


def _read_split(
    table: Table, taken: dict[int, str], options: Options
) -> tuple[dict[str, Any], list[int]]:
    """The masks and their columns: one of train, val and test, or one for each mask."""
    columns = {mask: table.named([mask.replace("_", "")]) for mask in MASKS}
    masks = {mask: found[0] for mask, found in columns.items() if found}
    if options.split is False:
        return {}, []
    if options.split is None and masks:
        values = read_numbers(table, list(masks.values()), options.decimal)
        for column, flags in zip(masks.values(), values, strict=True):
            table.require(
                np.isin(np.nan_to_num(flags), (0, 1)), column, "{} is not 0 or 1; mend it"
            )
        return {mask: flags == 1 for mask, flags in zip(masks, values, strict=True)}, [
            *masks.values()
        ]
    if options.split is not None:
        found = [table.find(options.split, "split")]
    else:
        found = table.named(["split"]) if table.names else table.used
        found = [c for c in found if c not in taken and _has_training_rows(table, c)]
    if not found:
        return {}, []
    text = table.text(found[0])
    parts = [matches(text, part) for part in _PARTS]
    problem = "{} is not train, val or test; correct it, or leave it blank"
    table.require(np.any([*parts, matches(text, MISSING)], axis=0), found[0], problem)
    return dict(zip(MASKS, parts, strict=True)), found[:1]


def _has_training_rows(table: Table, column: int) -> bool:
    text = table.text(column)
    if table.names:  # Then its name is "split". Numbers are reported, and never become a feature.
        return not matches(text, MISSING).all()
    return all(matches(text, part).any() for part in (_PARTS[0], "|".join(_PARTS[1:])))


def _label_columns(table: Table, taken: dict[int, str], options: Options) -> list[int]:
    free = [column for column in table.used if column not in taken]
    by_name = isinstance(options.label, str) and not options.label.startswith("column ")
    if not table.names and (by_name or options.label is None):
        return _untitled_label(table, free, options)
    if options.label is not None:
        return [table.find(choice, "label") for choice in listed(options.label)]
    named = [column for column in table.named(_LABELS) if column in free]
    if named[1:]:
        raise NearhopError(
            f"{table.path}: the label may be any of {table.titles(named)}; choose with data.label, "
            "and keep the others out of the features with data.ignore"
        )
    # MUSAE's NAME_target.csv ends in its label.
    return named or (free[-1:] if table.path.name.lower().endswith("_target.csv") else [])


def _untitled_label(table: Table, free: list[int], options: Options) -> list[int]:
    """The one column that can hold classes: of text if there is one, else of whole numbers."""
    repeating = [c for c in free if 1 < pc.count_distinct(table.text(c)).as_py() < len(table.rows)]
    whole = rf"-?\d+([.,]0*)?|{MISSING}"
    candidates = [c for c in repeating if not is_numeric(table, c)] or [
        c for c in repeating if matches(table.text(c), whole).all()
    ]
    if len(candidates) == 1:
        return candidates
    if options.label is None:
        return []
    raise NearhopError(
        f"{table.path} has no header, so {options.label!r} may be any of "
        f"{table.titles(candidates or free)}; set data.label to its number"
    )

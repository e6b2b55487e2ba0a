"""A node table's label columns, as classes, as several yes-or-no labels, or as values."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from nearhop.data.options import Options, listed
from nearhop.data.tables.ids import encode
from nearhop.data.tables.numbers import MISSING, is_numeric, read_numbers
from nearhop.data.tables.table import Table, matches, plain, some

_CODE = r"0\d+|\d{16,}|true|false"  # It passes for a number, but would not come back from one.
_FEW_CLASSES = 12


class Labels(NamedTuple):
    y: np.ndarray
    classes: tuple[str, ...] | None
    notes: list[str]


def read_labels(table: Table, columns: Sequence[int], options: Options) -> Labels:
    if options.unlabelled is not None:
        table = _blanked(table, columns, [str(word) for word in listed(options.unlabelled)])
    if (
        len(columns) == 1
        and options.label_type != "values"
        and _is_text(table, columns[0], options)
    ):
        labels = _text_classes(table, columns[0], options)
    else:
        remedy = "see data.unlabelled and data.label_type"
        values = np.stack(read_numbers(table, columns, options.decimal, remedy), axis=1)
        labels = _from_numbers(table, columns, values, options)
    y = labels.y.reshape(len(labels.y), -1)
    unlabelled = (np.isnan(y) if y.dtype.kind == "f" else y < 0).all(axis=1).sum()
    note = f"Took {table.titles(columns)} as {labels.notes[0]}"
    note += f"; nodes with no label: {unlabelled:,}." if unlabelled else "."
    return labels._replace(notes=[note, *labels.notes[1:]])


def _blanked(table: Table, columns: Sequence[int], words: list[str]) -> Table:
    cells = list(table.columns)
    for column in columns:
        text = ["" if cell in words else cell for cell in table.text(column).to_pylist()]
        cells[column] = pa.chunked_array([text], pa.string())
    return replace(table, columns=cells)


def _is_text(table: Table, column: int, options: Options) -> bool:
    if not is_numeric(table, column) or matches(table.text(column), _CODE).any():
        return True
    if options.label_type is None:
        return False
    return not matches(table.text(column), rf"-?\d+(\.0*)?|{MISSING}").all()


def _text_classes(table: Table, column: int, options: Options) -> Labels:
    codes, distinct = encode(table, column)
    words = [unicodedata.normalize("NFC", word) for word in distinct.to_pylist()]
    absent = {""} if options.unlabelled is not None else _absent(set(words))
    classes = sorted(set(words) - absent, key=lambda word: (word.casefold(), word))
    number = {name: i for i, name in enumerate(classes)}
    y = np.array([number.get(word, -1) for word in words], np.int32)[codes]
    notes = [f"{len(classes):,} classes: {some(classes)}"]
    if marks := sorted(absent.intersection(words) - {""}):
        notes.append(f"Took {some(marks)} for no label; data.unlabelled=[] makes it a class.")
    spellings: dict[str, str] = {}
    for name in classes:
        key = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        if (twin := spellings.setdefault(key, name)) != name and options.label_type is None:
            rare, usual = sorted((twin, name), key=lambda word: (y == number[word]).sum())
            problem = (
                f"{{}} may be the class {usual!r} or one of its own; spell them alike, or set "
                "data.label_type=classes to keep both"
            )
            table.require(y != number[rare], column, problem)
    return Labels(y, tuple(classes), notes)


def _absent(words: set[str]) -> set[str]:
    """The words that stand for no label. "none" is a class, and so is NA beside EU or blanks."""
    absent = {word for word in words if re.fullmatch(MISSING, word, re.IGNORECASE)}
    absent -= {word for word in absent if plain(word) == "none"}
    if "+" in words:
        absent.discard("-")
    if "" in words or all(re.fullmatch("[A-Z]{2,5}", word) for word in words):
        absent -= {"NA", "Na", "na"}
    return absent


def _from_numbers(
    table: Table, columns: Sequence[int], values: np.ndarray, options: Options
) -> Labels:
    blank = np.isnan(values)
    fits = blank | (np.isin(values, (0, 1)) if columns[1:] else values == np.round(values))
    if options.label_type == "values" or (options.label_type is None and not fits.all()):
        if columns[1:]:
            names = tuple(map(table.title, columns))
            return Labels(values.astype(np.float32), names, ["values to regress"])
        return Labels(values[:, 0].astype(np.float32), None, ["values to regress"])
    if columns[1:]:
        for i, column in enumerate(columns):
            table.require(fits[:, i], column, "{} is not 0 or 1, as one of several labels must be")
            problem = "{} is blank, unlike other labels in its row; fill in all of them or none"
            table.require(~blank[:, i] | blank.all(axis=1), column, problem)
        y = np.where(blank, -1, values).astype(np.int32)
        return Labels(y, tuple(map(table.title, columns)), [f"{len(columns)} yes-or-no labels"])

    values, found = values[:, 0], np.unique(values[~blank])
    # -1 marks the unlabelled, but not among other negatives, nor as the opposite of 1.
    if options.unlabelled is None and found[:1].tolist() == [-1] and found.tolist() != [-1, 1]:
        found = found[1:]
    y = np.where(np.isin(values, found), np.searchsorted(found, values), -1).astype(np.int32)
    names = tuple(str(int(value)) for value in found)
    notes = [f"{len(names):,} classes: {some(list(names))}"]
    if len(names) > _FEW_CLASSES and options.label_type is None:
        notes.append("If those numbers are amounts, regress them with data.label_type=values.")
    return Labels(y, None if (found == np.arange(len(found))).all() else names, notes)

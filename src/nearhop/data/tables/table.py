"""A table's columns, and the way to say where in the file a cell is."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearhop.data.options import Column
from nearhop.data.tables.text import Rows
from nearhop.errors import NearhopError

_SHOWN = 8


@dataclass(frozen=True)
class Table:
    """Attributes:
    columns: Strings from a text file, or the types that a Parquet file has.
    names: The header, or None without one.
    rows: The number in the file of each row, from 1.
    """

    path: Path
    columns: list[pa.ChunkedArray]
    names: list[str] | None
    rows: Rows
    notes: tuple[str, ...] = ()

    @cached_property
    def used(self) -> list[int]:
        """The columns, but for those with neither a name nor a value, as spreadsheets leave."""
        return [i for i in range(len(self.columns)) if self.name(i) or not self._is_blank(i)]

    def name(self, column: int) -> str:
        return self.names[column] if self.names and column < len(self.names) else ""

    def title(self, column: int) -> str:
        return self.name(column) or f"column {column + 1}"

    def titles(self, columns: Collection[int]) -> str:
        return some([self.title(column) for column in columns])

    def named(self, words: Collection[str]) -> list[int]:
        """The columns whose name, in `plain` form, is among `words`."""
        return [i for i in self.used if plain(self.name(i)) in words]

    def find(self, choice: Column, key: str) -> int:
        """The column that the setting `data.key` names."""
        for form in (str, lambda name: str(name).strip().casefold()):
            found = [i for i in self.used if form(self.title(i)) == form(choice)]
            if len(found) == 1:
                return found[0]
            if found:
                raise NearhopError(
                    f"{self.path}: columns {found[0] + 1} and {found[1] + 1} are both named "
                    f"{choice!r}; rename one, or give data.{key} as a number"
                )
        if type(choice) is int and 1 <= choice <= len(self.columns):
            return choice - 1
        has = f"the columns {self.titles(self.used)}" if self.names else "no header"
        raise NearhopError(
            f"{self.path} has {has}, and no column {choice!r}; set data.{key} to a column's name, "
            f"or to its number from 1 to {len(self.columns)}"
        )

    def text(self, column: int, stop: int | None = None) -> Any:
        return self.as_text(self.columns[column][:stop], column)

    def as_text(self, values: Any, column: int) -> Any:
        """Values of a column as strings, without the blanks round them. A null is empty."""
        try:
            text = values.cast(pa.string()).fill_null("")
        except pa.ArrowException as error:
            raise NearhopError(
                f"{self.path}: {self.title(column)} has type {values.type}; use text or numbers"
            ) from error
        if pc.any(pc.starts_with(text, ' "')).as_py():  # A quote counts only at a cell's start.
            text = pc.replace_substring_regex(text, r'^ "(.*)" *$', r"\1")
        return pc.utf8_trim_whitespace(text)

    def fault(self, row: Any, column: int, problem: str) -> NearhopError:
        """An error about a cell, whose value takes the place of `{}` in `problem`."""
        value = self.as_text(self.columns[column][int(row) : int(row) + 1], column)[0].as_py()
        name = f" ({self.name(column)})" if self.name(column) else ""
        where = f"{self.path}, row {self.rows[int(row)]}, column {column + 1}{name}"
        return NearhopError(f"{where}: {problem.replace('{}', repr(value[:60]), 1)}")

    def require(self, holds: np.ndarray, column: int, problem: str) -> None:
        """Raise the `fault` of the first row where `holds` is False."""
        if not holds.all():
            raise self.fault(holds.argmin(), column, problem)

    def under_header(self) -> "Table":
        """The table with its first row as the names."""
        names = [self.text(i, 1)[0].as_py() for i in range(len(self.columns))]
        columns = [column[1:] for column in self.columns]
        return replace(self, columns=columns, names=names, rows=self.rows[1:])

    def _is_blank(self, column: int) -> bool:
        return not any(pc.any(pc.not_equal(self.text(column, n), "")).as_py() for n in (1, None))


def plain(name: object) -> str:
    """A name in lower case, with letters and digits alone."""
    return re.sub(r"[\W_]", "", str(name).casefold())


def some(names: list[str]) -> str:
    """The first few, for a note or a message of one line."""
    more = f" and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else ""
    return ", ".join(n if n.isprintable() else repr(n) for n in names[:_SHOWN]) + more


def matches(text: Any, pattern: str) -> np.ndarray:
    """Which of the strings are, as a whole and in any letter case, what `pattern` describes."""
    return np.asarray(pc.match_substring_regex(text, f"^(?:{pattern})$", ignore_case=True))

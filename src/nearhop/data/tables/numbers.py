"""Columns of numbers, with a decimal point or a decimal comma, and perhaps grouped digits."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearhop.data.tables.table import Table, matches

MISSING = r"|na|n/a|#n/a|<na>|nan|null|none|\\n|\?|-|\."
NUMBER_LIKE = "[-+(\u2212]?" + r"[$€£¥]? ?[.,]?\d[\d.,' ]*([eE][-+]?\d+)? ?[-%$€£¥)]?"
"""Numbers, also in forms that are not read: these must be reported, not taken for text."""

_MARKS = {"point": (".", ","), "comma": (",", ".")}  # The decimal mark, and that between groups.
_PLAIN_FORMS = (
    ("\u2212", "-"),
    (r"(\d)[ '\x{2019}](\d{3})", r"\1\2"),
    ("(?i)^true$", "1"),
    ("(?i)^false$", "0"),
)


def is_numeric(table: Table, column: int) -> bool:
    """Whether the column has values, and at least half of them look like numbers."""
    values = table.columns[column]
    if not _is_text(values.type):
        return _is_number(values.type) and values.null_count < len(values)
    if _as_they_stand(values) is not None:
        return True
    text = pc.utf8_normalize(table.text(column), "NFKC")
    numbers = matches(text, f"{NUMBER_LIKE}|true|false").sum()
    return numbers > 0 and 2 * numbers >= len(text) - matches(text, MISSING).sum()


def read_numbers(
    table: Table,
    columns: Sequence[int],
    decimal: str | None,
    remedy: str = "leave the column out with data.ignore",
) -> list[np.ndarray]:
    """Each column as float64, with NaN where a value is missing.

    A cell such as 1,234 follows the other cells of its column, and then the other columns.
    `remedy` is what to do about text, other than to correct it.
    """
    readings = [_readings(table, column, decimal, remedy) for column in columns]
    settled = {mark for found in readings if len(found) == 1 for mark in found}
    numbers = []
    for column, found in zip(columns, readings, strict=True):
        mark = next(iter(found))
        if len(found) > 1 and (differ := np.abs(found["point"] - found["comma"]) > 0).any():
            if len(settled) == 1:
                [mark] = settled
            elif settled or matches(table.text(column), ".*,.*").any():
                point, comma = (f"{found[each][differ.argmax()]:.15g}" for each in _MARKS)
                choice = "set data.decimal=point for the first, or comma for the second"
                raise table.fault(differ.argmax(), column, f"{{}} is {point} or {comma}; {choice}")
        too_large = np.abs(found[mark]) > np.finfo(np.float32).max
        table.require(~too_large, column, "{} is not a finite float32; correct it")
        numbers.append(found[mark])
    return numbers


def _readings(table: Table, column: int, decimal: str | None, remedy: str) -> dict[str, np.ndarray]:
    """The column's values under each decimal mark that reads all of it, the point first."""
    values = table.columns[column]
    if _is_number(values.type):
        return {"point": values.cast(pa.float64(), safe=False).to_numpy()}
    if decimal != "comma" and (numbers := _as_they_stand(values)) is not None:
        if (numbers == np.round(numbers)).all() and not _any_has(values, "."):
            return dict.fromkeys([decimal] if decimal else _MARKS, numbers)
        if decimal or not matches(values[:20], _pattern("comma")).all():
            return {"point": numbers}

    text = pc.utf8_normalize(table.text(column), "NFKC")
    for pattern, replacement in _PLAIN_FORMS:
        text = pc.replace_substring_regex(text, pattern, replacement)
    missing = matches(text, MISSING)
    fits = {
        mark: matches(text, _pattern(mark)) | missing for mark in _MARKS if decimal in (None, mark)
    }
    if not any(fit.all() for fit in fits.values()):
        problem = f"{{}} is not a number; correct it, or {remedy}"
        table.require(max(fits.values(), key=np.sum), column, problem)
    text = pc.if_else(missing, "nan", text)
    return {mark: _convert(text, mark) for mark, fit in fits.items() if fit.all()}


def _pattern(mark: str) -> str:
    point, group = (f"[{sign}]" for sign in _MARKS[mark])
    whole = rf"\d+|[1-9]\d{{0,2}}({group}\d{{3}})+"
    return rf"[-+]?(({whole})({point}\d*)?|{point}\d+)(e[-+]?\d+)?"


def _convert(text: Any, mark: str) -> np.ndarray:
    point, group = _MARKS[mark]
    text = pc.replace_substring(pc.replace_substring(text, group, ""), point, ".")
    return text.cast(pa.float64()).to_numpy()


def _as_they_stand(text: Any) -> np.ndarray | None:
    try:
        text[:1].cast(pa.float64())  # Failing is slow, for each value that fails.
        return text.cast(pa.float64()).to_numpy()
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def _any_has(text: Any, sign: str) -> bool:
    return bool(pc.any(pc.match_substring(text, sign)).as_py())


def _is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def _is_number(kind: pa.DataType) -> bool:
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean
    return any(test(kind) for test in tests)

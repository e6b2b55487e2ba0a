"""Tables of measurements, with ratios and their geometric means, as Markdown."""

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from bench.launcher import OUT_OF_MEMORY

Results = Mapping[str, dict]
"""A row's results by cell. One with no figures has a `status` and a `detail`."""

NOT_RUN = {"status": "not run"}
PARTIAL = "*"
_SCALES = {"ms": 1000, "%": 100}


@dataclass(frozen=True)
class Row:
    """One problem, and a function that measures it for each contender.

    A cell fails if it differs from an earlier one in a field that `same` names.
    """

    label: str
    cells: Mapping[str, Callable[[], dict]]
    same: Sequence[str] = ()


@dataclass(frozen=True)
class Value:
    """A column with one field of one cell."""

    cell: str
    field: str = "seconds"
    unit: str = "ms"
    name: str = ""

    @property
    def title(self) -> str:
        return (self.name or self.cell) + (f" ({self.unit})" if self.unit else "")

    def text(self, row: Row, results: Results) -> str:
        if self.cell not in row.cells:
            return ""
        result = results.get(self.cell, NOT_RUN)
        value = result.get("status", result.get(self.field))
        if value is None or isinstance(value, str):
            return value or ""
        return figure(value * _SCALES.get(self.unit, 1))


@dataclass(frozen=True)
class Ratio:
    """A column with the least `field` among `peers` over that of `ours`: above 1, we win."""

    title: str
    peers: Sequence[str]
    ours: str = "nearhop"
    field: str = "seconds"

    def compute(self, row: Row, results: Results) -> tuple[float | None, bool]:
        """The ratio, and whether a peer that might have been the best is absent from it."""
        peers = [results.get(peer, NOT_RUN) for peer in self.peers if peer in row.cells]
        measured = [peer[self.field] for peer in peers if self.field in peer]
        ours = results.get(self.ours, NOT_RUN).get(self.field)
        if not measured or not ours:
            return None, False
        absent = any(peer.get("status") not in (None, OUT_OF_MEMORY) for peer in peers)
        return min(measured) / ours, absent

    def applies(self, row: Row) -> bool:
        return any(peer in row.cells for peer in self.peers)

    def text(self, row: Row, results: Results) -> str:
        return _ratio_text(*self.compute(row, results)) if self.applies(row) else ""


@dataclass(frozen=True)
class Table:
    """Rows with the same label, in any of a suite's tables, are measured once."""

    title: str
    caption: str
    rows: Sequence[Row]
    columns: Sequence[Value | Ratio]


def figure(value: float) -> str:
    """Three significant digits, or all those before the point."""
    decimals = 2 - math.floor(math.log10(abs(value))) if value and isinstance(value, float) else 0
    return f"{value:,.{max(decimals, 0)}f}"


def _ratio_text(ratio: float | None, partial: bool) -> str:
    return "n/a" if ratio is None else f"{figure(ratio)}x{PARTIAL * partial}"


def summarise(table: Table, results: Mapping[str, Results]) -> dict[str, dict]:
    """For each ratio column, each row's ratio, their geometric mean and the least of them."""
    summary = {}
    for column in (column for column in table.columns if isinstance(column, Ratio)):
        computed = {
            row.label: column.compute(row, results.get(row.label, {}))
            for row in table.rows
            if column.applies(row)
        }
        known = [ratio for ratio, _ in computed.values() if ratio]
        summary[column.title] = {
            "ratios": {label: ratio for label, (ratio, _) in computed.items()},
            "geometric_mean": statistics.geometric_mean(known) if known else None,
            "least": min(known, default=None),
            "rows": len(known),
            "partial": any(partial for _, partial in computed.values()),
        }
    return summary


def _summary_text(summary: dict, key: str) -> str:
    rows, wanted = summary["rows"], len(summary["ratios"])
    share = f" ({rows} of {wanted} rows)" if 0 < rows < wanted else ""
    return _ratio_text(summary[key], summary["partial"]) + share


def markdown(table: Table, results: Mapping[str, Results]) -> str:
    """The table's rows that were run. With none, the empty string."""
    rows = [row for row in table.rows if row.label in results]
    if not rows:
        return ""
    titles = [column.title for column in table.columns]
    lines = [["", *titles], ["---", *["---:"] * len(titles)]]
    lines += [[r.label, *(c.text(r, results[r.label]) for c in table.columns)] for r in rows]
    summary = summarise(table, results)
    if summary and len(rows) > 1:
        for key in ("geometric_mean", "least"):
            texts = [_summary_text(summary[t], key) if t in summary else "" for t in titles]
            lines.append([key.replace("_", " "), *texts])
    parts = [f"## {table.title}", table.caption, "\n".join(f"| {' | '.join(x)} |" for x in lines)]
    if any(column["partial"] for column in summary.values()):
        parts.append(f"\\{PARTIAL} Leaves out a peer that has no result, and may be too high.")
    return "\n\n".join(parts)

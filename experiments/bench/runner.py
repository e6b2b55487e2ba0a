"""Run a suite's cells one at a time, and keep its report up to date."""

import json
import re
import time
from collections.abc import Sequence
from itertools import product
from pathlib import Path

from bench.launcher import FAILED, Launcher, NoResultError
from bench.machine import describe_machine, machine_line, version_list
from bench.table import Results, Row, Table, markdown, summarise


def run_suite(
    name: str, tables: Sequence[Table], launcher: Launcher, only: re.Pattern, out: Path
) -> int:
    """Write `out`/NAME.md and NAME.json after each row. Return how many cells failed."""
    record = {
        "format_version": 1,
        "suite": name,
        "date": time.strftime("%Y-%m-%d"),
        "machine": describe_machine(),
        "seed": launcher.seed,
        "tiny": launcher.tiny,
        "results": (results := {}),
    }
    out.mkdir(parents=True, exist_ok=True)
    for row in {row.label: row for table in tables for row in table.rows}.values():
        cells = [cell for cell in row.cells if only.search(f"{row.label}: {cell}")]
        if not cells:
            continue
        results[row.label] = (measured := {})
        for cell in cells:
            measured[cell] = _measure(row, cell, measured)
        for table in (table for table in tables if row in table.rows):
            texts = {c.title: c.text(row, results[row.label]) for c in table.columns}
            shown = "; ".join(f"{title}: {text}" for title, text in texts.items() if text)
            print(f"{row.label} | {table.title} | {shown}", flush=True)
        record["tables"] = {table.title: summarise(table, results) for table in tables}
        (out / f"{name}.json").write_text(json.dumps(record, indent=1) + "\n")
        (out / f"{name}.md").write_text(_report(record, tables))
    if not results:
        print(f"no cell of {name} matches {only.pattern!r}; a cell is named 'ROW: CELL'")
        return 1
    print("", _report(record, tables), f"saved in {out / name}.md and .json\n", sep="\n")
    return sum(r.get("status") == FAILED for row in results.values() for r in row.values())


def _measure(row: Row, cell: str, earlier: Results) -> dict:
    try:
        result = row.cells[cell]()
    except NoResultError as error:
        return {"status": error.status, "detail": error.detail}
    for field, (other, theirs) in product(row.same, earlier.items()):
        if field in result and field in theirs and result[field] != theirs[field]:
            detail = f"it has {result[field]} {field}, and {other} has {theirs[field]}"
            return {"status": FAILED, "detail": detail}
    return result


def _report(record: dict, tables: Sequence[Table]) -> str:
    cells = {
        f"{label}: {cell}": result
        for label, row in record["results"].items()
        for cell, result in row.items()
    }
    peers = {version_list(result.get("versions", {})) for result in cells.values()} - {""}
    notes = [
        f"- {cell}: {r['status']} ({r['detail']})" for cell, r in cells.items() if "status" in r
    ]
    notes += [f"- {cell}: {result['note']}" for cell, result in cells.items() if "note" in result]
    parts = [
        f"# {record['suite']}",
        "**Made with --tiny: the figures mean nothing.**" * record["tiny"],
        f"{machine_line(record['machine'])} Graphs from seed {record['seed']}.",
        f"Peers: {'; '.join(sorted(peers))}." * bool(peers),
        *(markdown(table, record["results"]) for table in tables),
        "\n".join(notes),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"

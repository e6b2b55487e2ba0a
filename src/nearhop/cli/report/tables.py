"""A report as text for a terminal, Markdown, LaTeX and CSV. A user's text stays text in each."""

import csv
import io
import re
from collections.abc import Callable
from typing import Any

from nearhop.cli.report.cells import Cell, Report, Setting

CAPTION = (
    "Test metric of the setting with the best mean validation metric: "
    "mean ± sample standard deviation (seeds, parameters)."
)
_NOT_A_SHARE = ("r2",)
_LATEX = {character: rf"\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    # After the \\ that ends a row, these would be read as its options.
    "[": "{[}",
    "*": "{*}",
}


def terminal(report: Report, digits: int) -> str:
    from rich.cells import cell_len, set_cell_size

    rows = _grid(report, digits, plain)
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    lines = ["   ".join(map(set_cell_size, row, widths)).rstrip() for row in rows]
    return "\n".join([*lines, "", CAPTION, *map(plain, _remarks(report))]) + "\n"


def markdown(report: Report, digits: int) -> str:
    rows = _grid(report, digits, _markdown_text)
    rows.insert(1, ["---", *["---:"] * len(report.metrics)])
    remarks = [f"- {_markdown_text(remark)}" for remark in _remarks(report)]
    lines = [*(f"| {' | '.join(row)} |" for row in rows), "", CAPTION, "", *remarks]
    return "\n".join(lines).rstrip() + "\n"


def latex(report: Report, digits: int) -> str:
    """A `tabular` for the booktabs package, with the caption and the remarks as comments."""
    head, *rows = (" & ".join(row) + r" \\" for row in _grid(report, digits, _latex_text))
    begin = rf"\begin{{tabular}}{{l{'r' * len(report.metrics)}}}"
    comments = [f"% {_latex_text(remark)}" for remark in (CAPTION, *_remarks(report))]
    lines = [begin, r"\toprule", head, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"]
    return "\n".join([*lines, *comments]) + "\n"


def cells_csv(report: Report) -> str:
    """A row for each cell, with its chosen setting, in full precision."""
    cells = report.cells.values()
    return _csv([_record(report, cell, cell.chosen or _nothing(cell)) for cell in cells])


def settings_csv(report: Report) -> str:
    """A row for each setting that was tried."""
    pairs = [(cell, setting) for cell in report.cells.values() for setting in cell.settings]
    return _csv([_record(report, c, s) | {"chosen": s is c.chosen} for c, s in pairs])


def failures_csv(report: Report) -> str:
    header = ("run", "overrides", "failure")
    rows = [(str(run.folder), " ".join(run.overrides), run.failure) for run in report.failed]
    return _csv([dict(zip(header, row, strict=True)) for row in rows], header)


def plain(text: str) -> str:
    """On one line, without the characters that steer a terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


def _grid(report: Report, digits: int, escape: Callable[[str], str]) -> list[list[str]]:
    rows = [["model", *(_heading(data, metric) for data, metric in report.metrics.items())]]
    for model in report.models:
        cells = [(report.cells.get((model, data)), m) for data, m in report.metrics.items()]
        rows.append([model, *(_entry(cell, metric, digits) for cell, metric in cells)])
    return [[escape(text) for text in row] for row in rows]


def _heading(data: str, metric: str) -> str:
    return f"{data} ({metric}{', %' * (metric not in _NOT_A_SHARE)})" if metric else data


def _entry(cell: Cell | None, metric: str, digits: int) -> str:
    if cell is None:
        return "-"
    if (chosen := cell.chosen) is None:
        return "not chosen" if any(setting.runs for setting in cell.settings) else "failed"
    scale, digits = (1, digits + 2) if metric in _NOT_A_SHARE else (100, digits)
    figures = (chosen.mean("test_metric"), chosen.deviation("test_metric"))
    score = " ± ".join(f"{scale * value:.{digits}f}" for value in figures if value is not None)
    seeds = f"n={len(chosen.runs)}" + f" of {len(chosen.runs) + chosen.failed}" * (
        chosen.failed > 0
    )
    return f"{score or 'no test'} ({seeds}, {_parameters(chosen):,})"


def _remarks(report: Report) -> list[str]:
    chosen = [
        f"Chosen for {cell.model} on {cell.data}, of {len(cell.settings)}: {cell.chosen.label}"
        for cell in report.cells.values()
        if cell.chosen and len(cell.settings) > 1
    ]
    failed = [f"Failed: {r.folder} ({' '.join(r.overrides)}): {r.failure}" for r in report.failed]
    return [*chosen, *report.notes, *failed]


def _parameters(setting: Setting) -> int:
    return round(setting.mean("parameters") or 0)


def _nothing(cell: Cell) -> Setting:
    return Setting("", [], sum(setting.failed for setting in cell.settings))


def _record(report: Report, cell: Cell, setting: Setting) -> dict[str, Any]:
    return {
        "model": cell.model,
        "data": cell.data,
        "metric": report.metrics[cell.data],
        "test_mean": setting.mean("test_metric"),
        "test_std": setting.deviation("test_metric"),
        "val_mean": setting.mean("val_metric"),
        "val_std": setting.deviation("val_metric"),
        "seeds": len(setting.runs),
        "failed": setting.failed,
        "parameters": _parameters(setting) or None,
        "setting": setting.label,
    }


def _csv(records: list[dict[str, Any]], header: tuple[str, ...] = ()) -> str:
    import pyarrow

    from nearhop.data.csv_text import inert

    def safe(value: Any) -> Any:
        return inert(pyarrow.array([plain(value)]))[0].as_py() if isinstance(value, str) else value

    # Quoted text cannot be split where a spreadsheet takes another character for the separator.
    writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(header or records[0])
    writer.writerows(map(safe, record.values()) for record in records)
    return text.getvalue()


def _markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#@]|:(?=\S)|(?<=www)\.", r"\\\g<0>", plain(text))


def _latex_text(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in plain(text))

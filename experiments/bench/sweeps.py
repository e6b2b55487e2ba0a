"""What studies share: reading a sweep's folder, drawing lines, and saving a table with its data."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from bench.machine import describe_machine, machine_line
from bench.table import figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def read_runs(sweep: Path, file: str = "result.json") -> list[tuple[dict, dict]]:
    """The config and the contents of `file`, for each run of the sweep that wrote one."""
    from omegaconf import OmegaConf

    found = sorted(sweep.glob(f"*/{file}"), key=lambda path: (len(str(path)), path))
    if not found:
        raise SystemExit(f"no run in {sweep} has a {file}; give the folder of a sweep made with -m")
    return [
        (
            OmegaConf.to_container(OmegaConf.load(p.parent / "config.yaml")),
            json.loads(p.read_text()),
        )
        for p in found
    ]


def markdown_table(rows: Sequence[Mapping[str, object]]) -> str:
    """A column for each key of the first row. Numbers get three digits, and stand to the right."""
    numeric = [isinstance(value, int | float) for value in rows[0].values()]
    lines = [list(rows[0]), ["---:" if number else "---" for number in numeric]]
    lines += [
        [figure(v) if isinstance(v, int | float) else str(v) for v in row.values()] for row in rows
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def save_study(folder: Path, name: str, caption: str, points: Iterable[dict], *tables: str) -> None:
    """Write and print NAME.md, and write the points to NAME.json. Both name the machine."""
    machine = describe_machine()
    record = {"format_version": 1, "machine": machine, "points": list(points)}
    (folder / f"{name}.json").write_text(json.dumps(record, indent=1) + "\n")
    parts = [f"# {name.capitalize()}", f"{caption} {machine_line(machine)}", *tables]
    (folder / f"{name}.md").write_text(text := "\n\n".join(parts) + "\n")
    print(text)


def draw_lines(axes: "Axes", points: Sequence[Mapping], x: str, y: str, by: str) -> None:
    """A line of `y` against `x` for each value of `by`. The keys label the axes."""
    for label in dict.fromkeys(point[by] for point in points):
        line = sorted((point[x], point[y]) for point in points if point[by] == label)
        axes.plot(*zip(*line, strict=True), "o-", label=str(label))
    axes.set(xlabel=x, ylabel=y)
    axes.grid(alpha=0.3)

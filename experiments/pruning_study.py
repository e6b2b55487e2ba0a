"""Turn the sweep of `nearhop train -m experiment=pruning` into a table and a plot.

The epoch times are the sweep's. The backward aggregations are timed here, on each run's graph.
"""

import argparse
import json
from dataclasses import asdict, astuple, dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from bench.drivers.pruning import aggregated_widths, backward_aggregation
from bench.machine import describe_machine, machine_line
from bench.measure import time_steps
from bench.table import figure

import nearhop
from nearhop.cli.graphs import DataConfig, load_graph
from nearhop.cli.process import keep_freed_memory
from nearhop.cli.run_folder import SavedRun, open_run
from nearhop.kernels.build import whole_block

PANELS = {
    "epoch": "epoch",
    "aggregation": "backward aggregation",
    "with_finding": "backward aggregation\nand path finding",
}
COLOURS = {"none": "0.35", "backward": "tab:orange", "both": "tab:blue", "auto": "tab:green"}


@dataclass(frozen=True, order=True)
class Point:
    """One run. Its times are in milliseconds."""

    layers: int
    label_rate: float
    prune: str
    paths: str
    epoch: float
    aggregation: float
    with_finding: float


@lru_cache(1)
def _graph(data: DataConfig) -> tuple[nearhop.Graph, nearhop.Block]:
    graph = load_graph(data)
    return graph, whole_block(graph)


def measure(run: SavedRun) -> Point:
    (graph, block), model, paths = _graph(run.data), run.model, run.config["paths"]
    widths = aggregated_widths(graph, model.layers, model.hidden)

    def milliseconds(find: bool) -> float:
        targets = np.flatnonzero(graph.train_mask)
        work = backward_aggregation(block, targets, widths, run.result["prune"], paths, find)
        return 1000 * time_steps(work, least=6, scale=0.05)["seconds"]

    aggregation = milliseconds(find=False)
    return Point(
        model.layers,
        float(graph.train_mask.mean()),
        run.config["prune"],
        paths,
        1000 * run.result["epoch_seconds"],
        aggregation,
        milliseconds(find=True) if paths == "on_the_fly" else aggregation,
    )


def read_sweep(sweep: Path) -> list[SavedRun]:
    """Its finished runs, without those that only repeat `prune=none` under another timing."""
    runs = [open_run(file.parent) for file in sweep.glob("*/result.json")]
    runs = [r for r in runs if (r.config["prune"], r.config["paths"]) != ("none", "on_the_fly")]
    if not runs or not all(type(run.model) is nearhop.nn.GCN for run in runs):
        raise SystemExit(f"{sweep} is no sweep of GCNs; run `nearhop train -m experiment=pruning`")
    if len({(run.result["nodes"], run.result["edges"], run.model.hidden) for run in runs}) > 1:
        raise SystemExit(f"{sweep} has several graphs or widths; sweep one of each at a time")
    return sorted(runs, key=lambda run: repr(run.data))


def table(points: list[Point]) -> str:
    times = [f"{' '.join(title.split())} (ms)" for title in PANELS.values()]
    lines = [["layers", "label rate", "prune", "paths", *times], ["---"] * 4 + ["---:"] * 3]
    for layers, rate, prune, paths, *values in map(astuple, points):
        lines.append([str(layers), f"{100 * rate:.3g}%", prune, paths, *map(figure, values)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def plot(points: list[Point], title: str, path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, NullFormatter

    depths = sorted({point.layers for point in points})
    page = Figure(figsize=(2 + 3 * len(depths), 8.5), layout="constrained")
    grid = page.subplots(len(PANELS), len(depths), sharex=True, sharey="row", squeeze=False)
    for row, (field, label) in zip(grid, PANELS.items(), strict=True):
        for axes, layers in zip(row, depths, strict=True):
            for way in sorted({(point.prune, point.paths) for point in points}):
                line = [p for p in points if (p.layers, p.prune, p.paths) == (layers, *way)]
                axes.loglog(
                    [100 * point.label_rate for point in line],
                    [getattr(point, field) for point in line],
                    "o-" if way[1] == "prepared" else "x--",
                    color=COLOURS[way[0]],
                    label="none" if way[0] == "none" else ", ".join(way).replace("_", " "),
                )
            axes.grid(alpha=0.3)
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            for axis in (axes.xaxis, axes.yaxis):
                axis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
        row[0].set_ylabel(f"{label} (ms)")
    for top, bottom, layers in zip(grid[0], grid[-1], depths, strict=True):
        top.set_title(f"depth {layers}")
        bottom.set_xlabel("training nodes (%)")
    page.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    page.suptitle(title, wrap=True)
    page.savefig(path, dpi=120)


def report(sweep: Path) -> tuple[list[Point], str]:
    """Write pruning.md and pruning.json into `sweep`. Return the points and what they are of."""
    runs, machine = read_sweep(sweep), describe_machine()
    points, first = sorted(map(measure, runs)), runs[0]
    title = (
        f"GCN of width {first.model.hidden} on {first.data.name}, {first.result['nodes']:,} nodes "
        f"and {first.result['edges']:,} edges, on {first.result['device']}"
    )
    record = {"format_version": 1, "machine": machine, "points": list(map(asdict, points))}
    (sweep / "pruning.json").write_text(json.dumps(record, indent=1) + "\n")
    text = f"# Pruning\n\n{title}. {machine_line(machine)}\n\n{table(points)}\n"
    (sweep / "pruning.md").write_text(text)
    print(text)
    return points, title


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweep", type=Path, help="the sweep's folder, which gets the results")
    parser.add_argument("--no-plot", action="store_true", help="write only the table")
    args = parser.parse_args()
    keep_freed_memory()
    points, title = report(args.sweep)
    if not args.no_plot:
        plot(points, title, args.sweep / "pruning.png")
    print(f"saved in {args.sweep}")


if __name__ == "__main__":
    main()

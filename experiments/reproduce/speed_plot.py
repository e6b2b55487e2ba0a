"""Draw the speed-ups of the suite `epoch` as an SVG that can be read on a light or a dark page."""

import argparse
import json
from pathlib import Path
from typing import NamedTuple

from bench.graphs import SHAPES
from bench.table import figure
from bench.training_cells import PRUNED, STOCK_LAYERS
from matplotlib import rc_context
from matplotlib.figure import Figure

# The page shows through, so each colour has a contrast of 4 or more with white and with near black.
INK, BLUE, ORANGE = "#777b82", "#2f7bd9", "#c2620a"
SERIES = {"the fastest peer": (STOCK_LAYERS, BLUE), "a DGL GCN pruned by hand": ([PRUNED], ORANGE)}
STYLE = {
    **dict.fromkeys(["text.color", "axes.edgecolor", "xtick.color", "ytick.color"], INK),
    **{f"axes.spines.{side}": False for side in ("left", "right", "top")},
    "font.family": ["DejaVu Sans", "sans-serif"],
    "svg.fonttype": "none",
    "svg.hashsalt": "nearhop",
}
THICKNESS = 0.36


class Bar(NamedTuple):
    series: str
    peer: str
    ratio: float


def bars(cells: dict[str, dict]) -> list[Bar]:
    """One row's speed-up over the fastest peer of each series that has a time."""
    times = {name: cell["seconds"] for name, cell in cells.items() if "seconds" in cell}
    found = []
    for series, (peers, _) in SERIES.items():
        if "nearhop" in times and (timed := [peer for peer in peers if peer in times]):
            peer = min(timed, key=times.__getitem__)
            found.append(Bar(series, peer, times[peer] / times["nearhop"]))
    return found


def draw(record: dict, path: Path) -> None:
    results, machine = record["results"], record["machine"]
    if record["tiny"]:
        raise SystemExit("the figures of --tiny mean nothing; run the suite without it")
    if not (rows := {label: own for label, cells in results.items() if (own := bars(cells))}):
        raise SystemExit("no row has times of both nearhop and a peer; run the suite with peers")
    caption = f"{machine['cpu']}, {machine['cores']} cores, jax {machine['versions']['jax']}"
    if any(column["partial"] for table in record["tables"].values() for column in table.values()):
        caption += "\nSome peers did not run, and may be faster than those shown."
    with rc_context(STYLE):
        page = Figure(figsize=(8, 1.6 + 0.5 * len(rows)), layout="constrained")
        axes, handles = page.subplots(), {}
        for row, own in enumerate(rows.values()):
            for place, (series, peer, ratio) in enumerate(own):
                y, colour = row + THICKNESS * (place - (len(own) - 1) / 2), SERIES[series][1]
                handles[series] = axes.barh(y, ratio - 1, 0.9 * THICKNESS, 1, color=colour)
                text = f"{figure(ratio)}x" + f" {peer}" * (peer != PRUNED)
                at = {"xy": (max(ratio, 1), y), "xytext": (4, 0), "textcoords": "offset points"}
                axes.annotate(text, **at, va="center", color=colour, size=9, weight="bold")
        ratios = [bar.ratio for own in rows.values() for bar in own]
        axes.set_xscale("log", subs=[])
        axes.set_xticks([step * 10**power for power in range(-1, 4) for step in (1, 2, 5)])
        axes.set(xlim=(0.95 * min(1, *ratios), 3 * max(1, *ratios)), ylim=(len(rows) - 0.5, -0.5))
        axes.xaxis.set_major_formatter("{x:g}x")
        axes.axvline(1, color=INK, linewidth=0.8)
        axes.set_yticks(range(len(rows)), [_label(row, results[row]["nearhop"]) for row in rows])
        axes.tick_params("y", length=0, labelsize=9)
        title = "Speed-up of a training epoch, on a log scale, over"
        page.legend(
            handles.values(),
            handles,
            title=title,
            loc="outside upper center",
            ncols=2,
            frameon=False,
        )
        page.supxlabel(caption, size=9)
        path.parent.mkdir(parents=True, exist_ok=True)
        page.savefig(path, format="svg", transparent=True, metadata={"Date": None, "Creator": None})


def _label(row: str, ours: dict) -> str:
    kind = "generated" if row.partition(",")[0] in SHAPES else "real"
    return f"{row}\n{kind} graph, {figure(1000 * ours['seconds'])} ms"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m reproduce.speed_plot", description=__doc__)
    parser.add_argument("record", type=Path, help="the epoch.json of `benchmark.py epoch`")
    parser.add_argument("svg", type=Path, help="the file to write")
    args = parser.parse_args()
    try:
        record = json.loads(args.record.read_text())
    except (OSError, ValueError) as error:
        parser.error(f"cannot read {args.record} ({error}); give the suite's epoch.json")
    if not isinstance(record, dict) or record.get("suite") != "epoch":
        parser.error(f"{args.record} is not of the suite `epoch`; give its epoch.json")
    draw(record, args.svg)


if __name__ == "__main__":
    main()

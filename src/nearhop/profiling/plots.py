"""The stacked bars and the roofline, drawn from what profile.json holds."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import NullFormatter

from nearhop.profiling.stages import CLASSES, STAGES, in_words

Record = Mapping[str, Any]
_COLOURS = {
    "subgraph_build": "#8c564b",
    "transfer": "#e377c2",
    "feature_projection": "#1f77b4",
    "neighbour_aggregation": "#ff7f0e",
    "semantic_aggregation": "#2ca02c",
    "node_update": "#9467bd",
    "exchange": "#d62728",
    "readout": "#0b6e75",
    "loss": "#17becf",
    "optimizer": "#bcbd22",
    "dispatch": "#999999",
    "dense": "#14416b",
    "topology": "#b35a00",
    "element_wise": "#5b8f6b",
    "rearrangement": "#c9a7c7",
    "host": "#999999",
}
_MARKERS = {"dense": "s", "topology": "o", "element_wise": "^", "rearrangement": "D"}
_LEAST_SHARE = 0.01


def bar_plot(records: Mapping[str, Record], title: str) -> Figure:
    """For each labelled profile, its time by stage and by class, each as shares of the whole."""
    page = Figure(figsize=(9, 3.2 + 0.7 * len(records)), layout="constrained")
    panels = ("stages", STAGES, "by stage"), ("classes", CLASSES, "by kernel class")
    labels = [f"{label}\n{1000 * r['seconds']:,.2f} ms".strip() for label, r in records.items()]
    for axes, (key, names, heading) in zip(page.subplots(2), panels, strict=True):
        left = np.zeros(len(records))
        for name in (name for name in names if any(name in r[key] for r in records.values())):
            shares = [_share(r[key].get(name), r) for r in records.values()]
            style = {"color": _COLOURS[name], "edgecolor": "white", "label": in_words(name)}
            bars = axes.barh(range(len(records)), shares, 0.8, left, **style)
            texts = [f"{share:.0f}%" * (share >= 5) for share in shares]
            axes.bar_label(bars, texts, label_type="center", color="white", weight="bold")
            left += shares
        axes.set_yticks(range(len(records)), labels, fontsize=9)
        axes.set(xlim=(0, 100), ylim=(len(records) - 0.5, -0.5))
        axes.set_xlabel(f"share of a step's time (%), {heading}")
        axes.legend(loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False, fontsize=9)
    page.suptitle(_wrapped(title), fontsize=11)
    return page


def roofline_plot(records: Sequence[Record], title: str) -> Figure:
    """A point for each stage and class that does arithmetic and takes 1% of a step or more.

    Its area is its share of the time. The roofs are the first record's.
    """
    page = Figure(figsize=(9, 5.8), layout="constrained")
    axes = page.subplots()
    parts = [(part, _share(part, record)) for record in records for part in record["parts"]]
    parts = [
        (part, share) for part, share in parts if part["flops"] and share >= 100 * _LEAST_SHARE
    ]
    for part, share in sorted(parts, key=lambda item: -item[1]):
        place = part["intensity"], part["flops"] / part["seconds"] / 1e9
        style: Record = {
            "marker": _MARKERS[part["class"]],
            "color": _COLOURS[part["stage"]],
            "alpha": 0.85,
        }
        axes.scatter(*place, 15 + 7 * share, edgecolors="white", zorder=3, **style)
        if len(records) == 1 and share >= 5:
            offset: Record = {"xytext": (4 + share**0.5 * 1.4, -4), "textcoords": "offset points"}
            axes.annotate(f"{share:.0f}%", place, fontsize=9, zorder=4, **offset)
    keys = _draw_roofs(axes, records[0]["roofline"], [part["intensity"] for part, _ in parts])

    shown = {part[key] for part, _ in parts for key in ("stage", "class")}
    keys += [_key(stage, "o", _COLOURS[stage]) for stage in STAGES if stage in shown]
    keys += [_key(kind, marker, "none") for kind, marker in _MARKERS.items() if kind in shown]
    heading = "area: share of the time"
    options: Record = {
        "loc": "upper left",
        "bbox_to_anchor": (1.01, 1),
        "frameon": False,
        "fontsize": 9,
    }
    axes.legend(handles=keys, title=heading, title_fontsize=9, alignment="left", **options)
    page.suptitle(_wrapped(title), fontsize=11)
    return page


def _draw_roofs(axes: Axes, roofline: Record, intensities: list[float]) -> list[Line2D]:
    peak, rates = roofline["flops"] / 1e9, [rate / 1e9 for rate in roofline["bandwidths"].values()]
    ends = min([0.1, *intensities]) / 2, max([10 * peak / min(rates), *intensities]) * 2
    lines = axes.plot([peak / max(rates), ends[1]], [peak] * 2, "k", lw=2.5)
    lines[0].set_label(f"arithmetic, {peak:,.0f} GFLOP/s")
    for name, rate, style in (("cache", max(rates), "k--"), ("main memory", min(rates), "k-")):
        label = f"{name}, {rate:,.0f} GB/s"
        lines += axes.plot([ends[0], peak / rate], [ends[0] * rate, peak], style, lw=1, label=label)
    axes.set(xscale="log", yscale="log", xlim=ends)
    axes.set(xlabel="FLOPs for each byte loaded or stored", ylabel="GFLOP/s")
    axes.grid(alpha=0.3)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set(major_formatter="{x:,g}", minor_formatter=NullFormatter())
    return lines


def _key(name: str, marker: str, colour: str) -> Line2D:
    edge = "black" if colour == "none" else colour
    return Line2D([], [], ls="", marker=marker, ms=8, mfc=colour, mec=edge, label=in_words(name))


def _share(cost: Record | None, record: Record) -> float:
    return 100 * cost["seconds"] / record["seconds"] if cost else 0


def _wrapped(title: str) -> str:
    return "\n".join(textwrap.fill(line, 100) for line in title.splitlines()).replace("$", r"\$")

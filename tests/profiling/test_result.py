"""What a profile with known figures says, in words and in its files."""

import json
import re
from dataclasses import replace
from itertools import pairwise

import pytest

from nearhop import NearhopError
from nearhop.profiling import Profile, save, table
from nearhop.profiling.perfetto import trace_events
from nearhop.profiling.plots import bar_plot, roofline_plot
from nearhop.profiling.result import Cost, Event, Kernel
from nearhop.profiling.roofline import Roofline

PRODUCT = Kernel("dot", "feature_projection", "dense", "", Cost(0.2, 1, 1e10, 1e8, 0.1, 0.01, 0.1))
SWEEP = Kernel(
    "call", "neighbour_aggregation", "topology", "", Cost(0.5, 2, 2e9, 4e9, 0.02, 0.4, 0.4)
)
WAIT = Kernel("transfer", "transfer", "host", "", Cost(0.3, 1))
EVENTS = [(0, 0.3, WAIT), (0.3, 0.5, PRODUCT), (0.5, 0.9, SWEEP), (0.6, 1.0, SWEEP)]
PROFILE = Profile(
    kernels=(SWEEP, WAIT, PRODUCT),
    unprofiled_seconds=1.25,
    steps=1,
    device="cpu",
    roofline=Roofline(1e11, {2**18: 5e10, 2**28: 1e10}),
    events=tuple(Event(*event, 0, False) for event in EVENTS),
)


@pytest.mark.parametrize(
    ("slowed", "seconds", "words"),
    [
        (
            SWEEP,
            0.5,
            "neighbour aggregation, with 50% .* topology .* memory-bound, at 8.00 GB/s, 80%",
        ),
        (SWEEP, 9.5, "neighbour aggregation, with 95% .* only 0.421 GB/s, 4% .* latency"),
        (WAIT, 1.3, "transfer, with 65% .* wait for the host"),
    ],
)
def test_the_bottleneck(slowed, seconds, words):
    slow = replace(slowed, cost=replace(slowed.cost, seconds=seconds))
    kernels = tuple(slow if kernel is slowed else kernel for kernel in PROFILE.kernels)
    assert re.search(words, replace(PROFILE, kernels=kernels).bottleneck)


def test_the_table():
    rows = [[cell.strip() for cell in row.split("|")[1:-1]] for row in table(PROFILE).splitlines()]
    assert ["dense", "200", "20%", "10,000", "100", "50.0", "0.500", "compute", "50%"] in rows
    assert "1,000 ms, which is 80% of the 1,250 ms" in table(PROFILE)


def test_the_plots_show_the_figures():
    stages, _ = bar_plot({"": PROFILE.record()}, "").axes
    bars = [(bar.get_x(), bar.get_width()) for bar in stages.patches]
    assert bars == [pytest.approx(bar) for bar in [(0, 30), (30, 20), (50, 50)]]
    points = roofline_plot([PROFILE.record()], "").axes[0].collections
    assert [tuple(point.get_offsets()[0]) for point in points] == [(0.5, 4), (100, 50)]


def test_no_track_of_the_trace_has_calls_that_overlap():
    events = trace_events(PROFILE)["traceEvents"]
    names = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    calls = sorted((e["tid"], e["ts"], e["dur"]) for e in events if e["ph"] == "X")
    assert [names[track] for track, *_ in calls] == [
        *("transfer", "feature projection", "neighbour aggregation", "neighbour aggregation")
    ]
    assert all(a[0] != b[0] or a[1] + a[2] <= b[1] for a, b in pairwise(calls))
    assert calls[-1][1:] == (600_000, 400_000)


def test_saving_overwrites_nothing(tmp_path):
    save(PROFILE, tmp_path, r"a $\title$", mode="training")
    record = json.loads((tmp_path / "profile.json").read_text())
    assert (record["format_version"], record["mode"], record["seconds"]) == (1, "training", 1)
    with pytest.raises(NearhopError, match="exists"):
        save(PROFILE, tmp_path)

"""How nearhop's time and memory per edge grow with the graph: sampled training and inference."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from bench.launcher import NEARHOP, Launcher, run_process, scratch_folder
from bench.suites.sampling import CASE, SAMPLER
from bench.table import Ratio, Row, Table, Value
from bench.training_cells import overrides, train_nearhop

SMALL, LARGE = "products-5th", "products"
# One epoch of the large graph has more steps than two of the small one.
EPOCHS = {SMALL: 2, LARGE: 1}
MODEL_GRAPH = "products-500th"
PREDICTED = re.compile(
    r"([\d,]+) edges.*?([\d,.]+) s to infer.*?([\d,]+) MB at the peak", re.DOTALL
)


def per_edge(result: dict) -> dict:
    return result | {
        "ns_per_edge": 1e9 * result["seconds"] / result["edges"],
        "bytes_per_edge": 2**20 * result["peak_rss_mb"] / result["edges"],
    }


def _training(launcher: Launcher, graph: str) -> dict:
    result = train_nearhop(launcher, replace(CASE, graph=graph), EPOCHS[graph], **SAMPLER)
    drawn = launcher.call("bench.drivers.sampling:sampled_edges", graph=graph)["sampled_edges"]
    sampled = {"sampled_edges": drawn, "ns_per_sampled_edge": 1e9 * result["seconds"] / drawn}
    return per_edge(result) | sampled


def _inference(launcher: Launcher, graph: str) -> dict:
    model = overrides(launcher, replace(CASE, graph=MODEL_GRAPH), epochs=10)
    data = f"data.path='{launcher.graph(graph)}'"
    with scratch_folder() as folder:
        run_process([*NEARHOP, "train", *model, f"hydra.run.dir={folder}/run"], None)
        places = f"run={folder}/run", f"out={folder}/predictions.parquet"
        output, whole = run_process([*NEARHOP, "predict", data, *places], None)
    edges, seconds, peak = (float(x.replace(",", "")) for x in PREDICTED.search(output).groups())
    result = {"edges": int(edges), "seconds": seconds, "peak_rss_mb": peak}
    return per_edge(result) | {"process_seconds": whole, "process_ns_per_edge": 1e9 * whole / edges}


def _growth(field: str, unit: str, what: str) -> list[Value | Ratio]:
    values = [Value(graph, field, unit, f"{graph}, {what}") for graph in EPOCHS]
    return [*values, Ratio(f"growth of {what}", [LARGE], ours=SMALL, field=field)]


def tables(launcher: Launcher) -> list[Table]:
    def table(title: str, caption: str, measure: Callable, *further_time: str) -> Table:
        columns = [
            *(Value(graph, unit="s") for graph in EPOCHS),
            *_growth("ns_per_edge", "ns", "time per edge"),
            *_growth(*further_time),
            *_growth("bytes_per_edge", "bytes", "memory per edge"),
        ]
        row = Row(title.lower(), {graph: partial(measure, launcher, graph) for graph in EPOCHS})
        growth = f"A growth is the figure of {LARGE} over that of {SMALL}."
        return Table(title, f"{caption} Memory is the process's peak. {growth}", [row], columns)

    return [
        table(
            "Sampled training",
            "An epoch of the network of the suite `sampling`. The run ends with an exact "
            "evaluation, which counts for memory and not for time.",
            _training,
            *("ns_per_sampled_edge", "ns", "time per sampled edge"),
        ),
        table(
            "Inference",
            f"`nearhop predict` with that network, trained on {MODEL_GRAPH}. Its time includes "
            "compilation; the whole process also starts, loads and writes a Parquet table.",
            _inference,
            *("process_ns_per_edge", "ns", "whole process per edge"),
        ),
    ]

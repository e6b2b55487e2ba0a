"""Whether a profile's stages add up to the unprofiled time, and a slow stage shows in its place."""

from functools import partial

from bench.launcher import Launcher
from bench.table import Row, Table, Value

CASES = (
    ("pubmed", "model=gcn"),
    ("pubmed", "model=gat profile.mode=inference"),
    ("pubmed", "model=gat kernel=xla"),
    ("arxiv", "model=sage"),
    ("arxiv", "model=gcn pool.devices=2"),
    ("arxiv", "model=sage sampler=neighbor sampler.fanout=[10,5] features=host"),
    (None, "experiment=hgb-acm-rgcn"),
    (None, "experiment=hgb-dblp-han"),
    (None, "experiment=hgb-imdb-magnn"),
)
SLOWED = ("feature_projection", "neighbour_aggregation", "node_update")
CELL = "nearhop"


def tables(launcher: Launcher) -> list[Table]:
    seconds = 0 if launcher.tiny else 1

    def add_up(graph: str | None, keys: str) -> dict:
        data = [f"data.path='{launcher.graph(graph)}'"] if graph else []
        (found,) = launcher.profile(*data, *keys.split(), f"profile.seconds={seconds}")
        total, unprofiled = found["seconds"], found["unprofiled_seconds"]
        return {
            "seconds": total,
            "unprofiled": unprofiled,
            "share": total / unprofiled,
            "dispatch": found["stages"]["dispatch"]["seconds"] / total,
            "stages": {stage: cost["seconds"] for stage, cost in found["stages"].items()},
        }

    sums = [
        Row(f"{graph} {keys}" if graph else keys, {CELL: partial(add_up, graph, keys)})
        for graph, keys in CASES
    ]
    slowed = partial(launcher.call, "bench.drivers.slowed:growth", graph="pubmed", seconds=seconds)
    places = [Row(f"slow {stage}", {CELL: partial(slowed, stage=stage)}) for stage in SLOWED]
    return [
        Table(
            "The stages' sum",
            "The unprofiled steps run in the same process, before and after the traced ones.",
            sums,
            [
                Value(CELL, "unprofiled", name="unprofiled"),
                Value(CELL, name="stages"),
                Value(CELL, "share", "%", "stages over unprofiled"),
                Value(CELL, "dispatch", "%", "of which dispatch"),
            ],
        ),
        Table(
            "A stage made slow",
            "A two-layer GCN on PubMed, with ten more products, aggregations or sines.",
            places,
            [
                Value(CELL, "added", name="added to an unprofiled epoch"),
                Value(CELL, "found", name="added to that stage"),
                Value(CELL, "share", "%", "share"),
                Value(CELL, "named", "", "bottleneck"),
            ],
        ),
    ]

"""What a pool sends, how evenly it works and what each device holds. Counts, not times."""

from functools import partial

from bench.drivers.problem import WEB_CRAWL
from bench.launcher import Launcher
from bench.table import Ratio, Row, Table, Value
from nearhop.data.loading import data_root

TABLES = "musae-facebook"  # read from its own files, in a folder of that name
GRAPHS = ("pubmed", TABLES, WEB_CRAWL, "arxiv")
DEFAULTS, BASELINE = "defaults", "hash + pull"
WAYS = {
    BASELINE: ("hash", "pull"),
    "metis + pull": ("metis", "pull"),
    DEFAULTS: ("metis", "auto"),
    "metis + p3": ("metis", "p3"),
}
FEWER = {f"{devices} devices": devices for devices in (2, 4)}


def tables(launcher: Launcher) -> list[Table]:
    def count(graph: str, devices: int, partition: str, exchange: str) -> dict:
        pool = {"devices": devices, "partition": partition, "exchange": exchange}
        path = (
            data_root() / graph if graph == TABLES and not launcher.tiny else launcher.graph(graph)
        )
        words = [f"data.path={path}", "prune=none", "train.epochs=1"]
        (result,) = launcher.train(*words, *(f"pool.{key}={value}" for key, value in pool.items()))
        nodes = result["nodes_per_device"]
        return {
            "exchanged": result["exchanged_bytes_per_epoch"] / 1e6,
            "allreduce": result["allreduce_bytes_per_epoch"] / 1e6,
            "edges": result["load_balance"],
            "rows": max(nodes) * devices / sum(nodes),
            "memory": result["memory_per_device_mb"],
        }

    rows = [
        Row(
            graph,
            {way: partial(count, graph, 8, *WAYS[way]) for way in WAYS}
            | {cell: partial(count, graph, n, *WAYS[DEFAULTS]) for cell, n in FEWER.items()},
        )
        for graph in GRAPHS
    ]
    sent = [
        *(Value(way, "exchanged", "MB") for way in WAYS),
        Value(DEFAULTS, "allreduce", "MB", "all-reduce"),
        Ratio("the partition's gain", [BASELINE], "metis + pull", "exchanged"),
        Ratio("the near-data gain", ["metis + pull"], DEFAULTS, "exchanged"),
        Ratio("both", [BASELINE], DEFAULTS, "exchanged"),
    ]
    held = [
        *(Value(DEFAULTS, kind, "", f"most {kind} over the mean") for kind in ("edges", "rows")),
        *(Value(cell, "memory", "MiB") for cell in FEWER),
        Value(DEFAULTS, "memory", "MiB", "8 devices"),
    ]
    setting = "The default GCN with prune=none, on 8 virtual devices"
    return [
        Table(
            "Bytes in an epoch",
            f"{setting}, with padding. Pull and P3 are nearhop's own implementations.",
            rows,
            sent,
        ),
        Table("Balance, and memory per device", f"{setting} unless stated.", rows, held),
    ]

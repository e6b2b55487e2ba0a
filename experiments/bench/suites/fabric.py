"""Epochs of two processes joined by a slow link, and what the cost model projects for them."""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from bench.drivers.problem import WEB_CRAWL
from bench.hosts import ADDRESSES, pinned, two_hosts
from bench.launcher import NEARHOP, Launcher, run_process, scratch_folder
from bench.table import Ratio, Row, Table, Value

GIGABITS, MICROSECONDS = 1, 50
DEFAULTS, BASELINE = "defaults", "hash + pull"
WAYS = {DEFAULTS: [], BASELINE: ["pool.partition=hash", "pool.exchange=pull"]}
PROJECTED = {way: f"{way}, projected" for way in WAYS}
NETWORKS = ((2, 64), (3, 128))


def tables(launcher: Launcher) -> list[Table]:
    def settings(graph: str, layers: int, hidden: int, way: str) -> list[str]:
        model = [f"model.layers={layers}", f"model.hidden={hidden}"]
        return [f"data.path={launcher.graph(graph)}", *model, "prune=none", *WAYS[way]]

    def measured(*problem: object) -> dict:
        epochs = 4 if launcher.tiny else 8
        words = [*settings(*problem), f"train.epochs={epochs}", f"train.eval_every={epochs}"]
        words += ["pool.devices=2", "pool.processes=2", f"pool.coordinator={ADDRESSES[0]}:7000"]
        with two_hosts(GIGABITS) as hosts, scratch_folder() as folder, ThreadPoolExecutor() as pool:
            commands = [
                [
                    *host,
                    *NEARHOP,
                    "train",
                    *words,
                    f"pool.process={i}",
                    f"hydra.run.dir={folder}/{i}",
                ]
                for i, host in enumerate(hosts)
            ]
            list(pool.map(partial(run_process, cache=None, no_grpc_proxy=ADDRESSES[0]), commands))
            result = json.loads((folder / "0/result.json").read_text())
        return {
            "seconds": result["epoch_seconds"],
            "megabytes": result["exchanged_bytes_per_epoch"] / 1e6,
        }

    def projected(*problem: object) -> dict:
        fabric = [f"fabric.gigabits={GIGABITS}", f"fabric.microseconds={MICROSECONDS}"]
        fabric.append("fabric.duplex=false")
        with scratch_folder() as folder:
            words = [*settings(*problem), *fabric, "sizes=[2]", f"hydra.run.dir={folder}"]
            run_process([*pinned(0), *NEARHOP, "project", *words], None)
            (point,) = json.loads((folder / "projection.json").read_text())["projections"]
        return point | {"seconds": point["epoch_seconds"]}

    rows = [
        Row(
            f"{graph}, GCN {layers} x {hidden}",
            {way: partial(measured, graph, layers, hidden, way) for way in WAYS}
            | {PROJECTED[way]: partial(projected, graph, layers, hidden, way) for way in WAYS},
        )
        for layers, hidden in NETWORKS
        for graph in ("arxiv", WEB_CRAWL)
    ]
    epochs = [*map(Value, WAYS), Ratio("speed-up", [BASELINE], DEFAULTS)]
    epochs += [Value(way, "megabytes", "MB", f"sent, {way}") for way in WAYS]
    model = [
        column
        for way, cell in PROJECTED.items()
        for column in (Value(cell), Ratio(f"{way}, projected over measured", [cell], way))
    ]
    caption = (
        f"Two network namespaces joined at {GIGABITS} Gbit/s each way, each with one process and "
        "half of the cores, with prune=none. The baseline is nearhop's own implementation of the "
        "pull scheme, not DistDGL."
    )
    projection = (
        f"`nearhop project` on half of the cores, told of {GIGABITS} Gbit/s and {MICROSECONDS} "
        "microseconds, with fabric.duplex=false. It sees none of the measured runs."
    )
    return [
        Table("An epoch across a slow link", caption, rows, epochs),
        Table("The cost model's projections", projection, rows, model),
    ]

"""What each feature cache transfers, and training from a store that is larger than memory."""

import json
from contextlib import nullcontext
from functools import partial

from bench.drivers.problem import WEB_CRAWL
from bench.launcher import NEARHOP, Launcher, run_process, scratch_folder
from bench.memory_limit import forget, limited
from bench.suites.sampling import SAMPLER
from bench.table import Ratio, Row, Table, Value

POLICIES = ("none", "degree", "reachable", "reuse", "hybrid")
SPLITS = {
    "products-5th": ("products-5th", None),
    "cnr-2000, the first 10%": (WEB_CRAWL, 0.1),
    "cnr-2000, a random 1%": (WEB_CRAWL, None),
    "sparse-labels": ("sparse-labels", None),
}
WIDTH, LIMIT = 1536, 3 * 10**9
UNLIMITED = "no limit"


def tables(launcher: Launcher) -> list[Table]:
    def count(graph: str, first: float | None, cache: str) -> dict:
        with scratch_folder() as folder:
            path = str(folder / "graph.npz")
            launcher.call("bench.drivers.sampling:write_split", graph=graph, path=path, first=first)
            keys = SAMPLER | {"data.path": path, "features": "host", "cache": cache}
            keys |= {"model": "sage", "model.layers": 3, "model.hidden": 8}
            keys |= {"train.epochs": 2, "train.eval_every": 2}
            (result,) = launcher.train(*(f"{key}={value}" for key, value in keys.items()))
        megabytes = result["transferred_bytes_per_epoch"] / 1e6
        return {"hits": result["cache_hit_ratio"], "megabytes": megabytes}

    def from_disk(cache: str, limit: int | None) -> dict:
        graph = "tiny" if launcher.tiny else "sparse-labels"
        store = launcher.graphs / f"{graph}-wide-seed{launcher.seed}"
        if not store.exists():
            target = "bench.drivers.sampling:write_wide_store"
            launcher.call(target, graph=graph, path=str(store), width=WIDTH, memory=True)
        forget(store)
        words = [f"data.path={store}", "features=store", f"cache={cache}", "model=sage"]
        words += ["sampler=neighbor", "sampler.fanout=[10,5]", "sampler.batch=256"]
        words += ["train.epochs=4", "train.eval_every=4"]
        with scratch_folder() as folder, limited(limit) if limit else nullcontext():
            run_process([*NEARHOP, "train", *words, f"hydra.run.dir={folder}"], None)
            return {"seconds": json.loads((folder / "result.json").read_text())["epoch_seconds"]}

    counted = [
        Row(label, {cache: partial(count, *split, cache) for cache in POLICIES})
        for label, split in SPLITS.items()
    ]
    cells = {cache: partial(from_disk, cache, LIMIT) for cache in ("none", "hybrid")}
    stored = Row("sparse-labels, wide", {UNLIMITED: partial(from_disk, "none", None)} | cells)
    slower = [Ratio(f"slow-down, {cache}", [cache], UNLIMITED) for cache in cells]
    return [
        Table(
            "Hit ratio and bytes",
            "In the second epoch, with 10% of the nodes in a static cache. Bytes include padding.",
            counted,
            [
                *(Value(cache, "hits", "%") for cache in POLICIES[1:]),
                *(Value(cache, "megabytes", "MB") for cache in POLICIES),
            ],
        ),
        Table(
            "A store larger than memory",
            f"An epoch with {WIDTH:,} features a node, and {LIMIT / 1e9:g} GB of free memory.",
            [stored],
            [*(Value(cell, unit="s") for cell in stored.cells), *slower],
        ),
    ]

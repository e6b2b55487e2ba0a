"""The Planetoid recipes' test accuracy over ten seeds, beside the published figures."""

import statistics
from functools import partial

from bench.launcher import Launcher
from bench.table import Row, Table, Value

PUBLISHED = {
    "cora-gcn": 0.815,
    "citeseer-gcn": 0.703,
    "pubmed-gcn": 0.790,
    "cora-gat": 0.821,
    "citeseer-gat": 0.710,
    "pubmed-gat": 0.780,
}


def tables(launcher: Launcher) -> list[Table]:
    seeds, shorter = (2, ["train.epochs=3"]) if launcher.tiny else (10, [])

    def sweep(recipe: str) -> dict:
        runs = launcher.train("-m", f"experiment={recipe}", f"seed=range({seeds})", *shorter)
        scores = [run["test_metric"] for run in runs]
        mean, published = statistics.mean(scores), PUBLISHED[recipe]
        return {
            "scores": scores,
            "mean": mean,
            "deviation": statistics.stdev(scores),
            "published": published,
            "difference": mean - published,
            "process_seconds": runs[0]["process_seconds"],
        }

    rows = [Row(recipe, {"nearhop": partial(sweep, recipe)}) for recipe in PUBLISHED]
    columns = [
        Value("nearhop", f, "%", f) for f in ("mean", "deviation", "published", "difference")
    ]
    caption = (
        f"At the best validation epoch, over seeds 0 to {seeds - 1}, with the sample standard "
        "deviation. The published GCN figures are Kipf and Welling's, and the GAT ones DGL's."
    )
    return [Table("Test accuracy on the public splits", caption, rows, columns)]

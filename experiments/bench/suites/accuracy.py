"""Test scores over several seeds, beside the published figures."""

import statistics
from functools import partial

from bench.launcher import Launcher
from bench.table import Row, Table, Value
from nearhop.data.loading import data_root

PLANETOID = {
    "cora-gcn": 0.815,
    "citeseer-gcn": 0.703,
    "pubmed-gcn": 0.790,
    "cora-gat": 0.821,
    "citeseer-gat": 0.710,
    "pubmed-gat": 0.780,
}
HGB = {
    "hgb-acm-rgcn": 0.9155,
    "hgb-dblp-rgcn": 0.9152,
    "hgb-imdb-rgcn": 0.5885,
    "hgb-acm-han": 0.9089,
    "hgb-dblp-han": 0.9167,
    "hgb-imdb-han": 0.5774,
    "hgb-acm-magnn": 0.9088,
    "hgb-dblp-magnn": 0.9328,
    "hgb-imdb-magnn": 0.5649,
}
RAW_FILES = {
    "musae-facebook": "data.label=page_type model=gcn",
    "tolokers/tolokers.npz": "model=sage",
    "cora": "task=link",
    "snap-ca-astroph/ca-AstroPh.txt": "task=link train.epochs=50",
    "ogbl-ddi": "task=link train.epochs=50 train.eval_every=5",
}


def tables(launcher: Launcher) -> list[Table]:
    def sweep(words: list[str], seeds: int, published: float | None = None) -> dict:
        shorter = ["seed=0,1", "train.epochs=3"] if launcher.tiny else [f"seed=range({seeds})"]
        runs = launcher.train("-m", *words, *shorter)
        scores = [run["test_metric"] for run in runs]
        mean = statistics.mean(scores)
        found = {"scores": scores, "mean": mean, "deviation": statistics.stdev(scores)}
        return found | (
            {"published": published, "difference": mean - published} if published else {}
        )

    def columns(*fields: str) -> list[Value]:
        return [Value("nearhop", field, "%", field) for field in ("mean", "deviation", *fields)]

    def caption(seeds: int) -> str:
        return f"At the best validation epoch, over {seeds} seeds, with the sample deviation."

    def recipes(title: str, figures: dict[str, float], seeds: int, source: str) -> Table:
        rows = [
            Row(name, {"nearhop": partial(sweep, [f"experiment={name}"], seeds, published)})
            for name, published in figures.items()
        ]
        text = f"{caption(seeds)} The published figures are {source}."
        return Table(title, text, rows, columns("published", "difference"))

    def raw(path: str, keys: str) -> Row:
        words = [f"data.path='{data_root(None) / path}'", *keys.split()]
        return Row(f"{path} {keys}", {"nearhop": partial(sweep, words, 3)})

    files = [raw(*case) for case in RAW_FILES.items()]
    return [
        recipes("Accuracy", PLANETOID, 10, "Kipf and Welling's for GCN, and DGL's for GAT"),
        recipes("Macro-F1", HGB, 5, "HGB's"),
        Table("From raw files, by each task's default metric", caption(3), files, columns()),
    ]

"""Execution-path pruning against `prune=none`, and what preparing the paths costs."""

from functools import partial

from bench.drivers.problem import WEB_CRAWL
from bench.launcher import Launcher
from bench.table import Ratio, Row, Table, Value
from bench.training_cells import Case, train_nearhop

SPARSE = Case("sparse-labels", "gcn", 2, 64)
# For each case, how many epochs it trains.
FEW_LABELS = {Case("pubmed", "gcn", 2, 16): 1000, SPARSE: 20, Case(WEB_CRAWL, "gcn", 2, 64): 40}
MANY_LABELS = {Case("arxiv", "gcn", 3, 256): 12, Case("arxiv", "gcn", 2, 64): 40}
WAYS = {
    "none": ("none", "prepared"),
    "backward": ("backward", "prepared"),
    "backward on the fly": ("backward", "on_the_fly"),
    "auto": ("auto", "prepared"),
    "both on the fly": ("both", "on_the_fly"),
}
# Whether each cell counts the finding of the paths.
AGGREGATIONS = {
    "unpruned": (*WAYS["none"], False),
    "prepared": (*WAYS["backward"], False),
    "on the fly": (*WAYS["backward on the fly"], False),
    "on the fly, with finding": (*WAYS["backward on the fly"], True),
}
PREPARATIONS = {"from the Graph": False, "from an adjacency": True}


def _row(launcher: Launcher, case: Case, epochs: int) -> Row:
    def driver(name: str, **options: object) -> partial:
        target = f"bench.drivers.pruning:{name}"
        return partial(launcher.call, target, graph=case.graph, layers=case.layers, **options)

    def train(prune: str, paths: str) -> dict:
        result = train_nearhop(launcher, case, epochs, prune=prune, paths=paths)
        shares = (f"{layer['edges']:.1%}" for layer in result["kept"]["training"])
        return result | {"edges_kept": ", ".join(shares)}

    if case in MANY_LABELS:
        return Row(case.label, {way: partial(train, *WAYS[way]) for way in ("none", "auto")})
    cells = {name: partial(train, *way) for name, way in WAYS.items()}
    for name, (prune, paths, find) in AGGREGATIONS.items():
        cells[name] = driver("backward", hidden=case.hidden, prune=prune, paths=paths, find=find)
    for name, from_adjacency in PREPARATIONS.items() if case == SPARSE else ():
        cells[name] = driver("prepare", from_adjacency=from_adjacency)
    return Row(case.label, cells)


def against_the_first(first: str, *others: str) -> list[Value | Ratio]:
    ratios = (Ratio(f"gain: {cell}", [first], ours=cell) for cell in others)
    return [*map(Value, (first, *others)), *ratios]


def tables(launcher: Launcher) -> list[Table]:
    few, many = (
        [_row(launcher, *item) for item in cases.items()] for cases in (FEW_LABELS, MANY_LABELS)
    )
    preparing = [
        *(Value(cell, "first_seconds", name=f"{cell}, first call") for cell in PREPARATIONS),
        *map(Value, PREPARATIONS),
        Value("none", name="unpruned epoch"),
        *(Ratio(f"epoch over preparing {cell}", ["none"], ours=cell) for cell in PREPARATIONS),
    ]
    whole_run = [
        Value("auto", "epochs", "", "epochs"),
        Value("auto", "prune", "", "auto chose"),
        Value("auto", "edges_kept", "", "edges kept by layer"),
        *(Value(way, "setup_seconds", "s", f"{way}: set-up") for way in ("none", "auto")),
        *(Value(way, "total_seconds", "s", f"{way}: total") for way in ("none", "auto")),
        Ratio("gain in total", ["none"], ours="auto", field="total_seconds"),
    ]
    return [
        Table(
            "Backward aggregation",
            "With prune=backward: every layer's, with the zeros of the inactive rows. Xu et al. "
            "report gains of 1.48 to 5.65x over GNNAdvisor.",
            few,
            against_the_first(*AGGREGATIONS),
        ),
        Table(
            "Training epoch",
            "No mode differentiates the first layer's aggregation, which is done once. For the "
            "backward pass alone, Xu et al. report gains of 1.05 to 1.37x.",
            few,
            against_the_first(*WAYS),
        ),
        Table(
            "Preparing the paths",
            "`nearhop.prune(graph, targets, 2)`. Above 0.5x, it costs less than two epochs.",
            [row for row in few if row.label == SPARSE.label],
            preparing,
        ),
        Table(
            "Where nearly everything is active",
            "A training epoch.",
            many,
            against_the_first("none", "auto"),
        ),
        Table(
            "The whole run",
            "From empty compile caches, with loading, set-up and one evaluation.",
            [*few, *many],
            whole_run,
        ),
    ]

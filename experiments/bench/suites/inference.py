"""Whole-graph inference, against PyG and DGL."""

from dataclasses import asdict
from functools import partial

from bench.launcher import Launcher
from bench.table import Ratio, Row, Table, Value
from bench.training_cells import Case

NETWORKS = [
    ("gcn", 2, 64),
    ("sage", 2, 64),
    ("gat", 2, 64),
    ("gcn", 3, 256),
    ("sage", 3, 256),
    ("gat", 2, 128),
]
CONTENDERS = {"nearhop": None, "PyG": "pyg", "DGL": "dgl"}


def _row(launcher: Launcher, case: Case) -> Row:
    call = partial(launcher.call, least=4, **asdict(case))
    cells = {
        name: partial(call, f"bench.drivers.with_{name.lower()}:inference", peer)
        for name, peer in CONTENDERS.items()
    }
    return Row(case.label, cells)


def tables(launcher: Launcher) -> list[Table]:
    rows = [_row(launcher, Case("products-5th", *network)) for network in NETWORKS]
    times = [*map(Value, CONTENDERS), Ratio("vs faster peer", ["PyG", "DGL"])]
    once = [
        Value(name, field, "s", f"{name} {what}")
        for field, what in (("setup_seconds", "set-up"), ("first_seconds", "first call"))
        for name in CONTENDERS
    ]
    return [
        Table("Inference", "Every node's output from the raw features, in float32.", rows, times),
        Table(
            "Paid once",
            "Set-up builds the library's graph from the edge list. The first call includes "
            "nearhop's compilation and PyG's normalisation for GCN.",
            rows,
            once,
        ),
    ]

"""The sampler alone, matching two batches, and a sampled epoch, against PyG and DGL."""

from dataclasses import asdict
from functools import partial

from bench.drivers.problem import BATCH, FANOUT
from bench.launcher import Launcher
from bench.table import Ratio, Row, Table, Value
from bench.training_cells import Case, memory_columns, stock, train_nearhop

CASE, EPOCHS = Case("products-5th", "sage", 3, 256), 3
ALONE = "nearhop, training alone"
PEERS = {"PyG": "pyg", "DGL": "dgl"}
SAMPLER = {"sampler": "neighbor", "sampler.fanout": list(FANOUT), "sampler.batch": BATCH}


def tables(launcher: Launcher) -> list[Table]:
    def peers(function: str, **arguments: object) -> dict:
        return {
            name: partial(launcher.call, f"bench.drivers.with_{peer}:{function}", peer, **arguments)
            for name, peer in PEERS.items()
        }

    def own(function: str, **arguments: object) -> partial:
        target = f"bench.drivers.sampling:{function}"
        return partial(launcher.call, target, graph=CASE.graph, **arguments)

    alone = {"nearhop": own("sampler")} | peers("sampler", graph=CASE.graph, least=4)
    matched = {name: own("matching", library=name) for name in ("nearhop", "numpy")}
    trained = {"nearhop": partial(train_nearhop, launcher, CASE, EPOCHS, **SAMPLER)}
    trained |= peers("sampled", epochs=EPOCHS, **asdict(CASE))
    weighed = peers("sampled_steps", memory=True, **asdict(CASE))
    trained[ALONE] = own("training_alone", memory=True, layers=CASE.layers, hidden=CASE.hidden)
    epoch = Row(CASE.label, trained | {stock(name): cell for name, cell in weighed.items()})
    everyone, setting = ["nearhop", *PEERS], f"Fan-out {FANOUT} and batches of {BATCH:,}"
    times = [*(Value(cell, unit="s") for cell in everyone), Ratio("vs fastest peer", [*PEERS])]
    scores = [Value(cell, "test_metric", "%") for cell in everyone]
    return [
        Table(
            "The sampler alone",
            f"{setting}, for an epoch. PyG's is pyg-lib's function, without the loader.",
            [Row(f"{CASE.graph}, sampling", alone)],
            times,
        ),
        Table(
            "Matching two consecutive batches",
            "nearhop.cache.match, against numpy.intersect1d with return_indices.",
            [Row(f"{CASE.graph}, matching", matched)],
            [*map(Value, matched), Ratio("speed-up", ["numpy"])],
        ),
        Table(
            "A sampled epoch",
            f"{setting}. The test accuracy is that after {EPOCHS} epochs, with all neighbours.",
            [epoch],
            [*times, *scores],
        ),
        Table(
            "Peak memory",
            "Of the whole process. The command's includes its evaluation. The others only train, "
            "with the stock allocator.",
            [epoch],
            [Value("nearhop", "peak_rss_mb", "MB"), *memory_columns(ALONE, [*map(stock, PEERS)])],
        ),
    ]

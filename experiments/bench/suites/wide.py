"""A training epoch across graphs, models, depths, widths and label rates, against the peers."""

from bench.drivers.problem import WEB_CRAWL_TENTH
from bench.launcher import Launcher
from bench.table import Ratio, Table, Value
from bench.training_cells import STOCK_LAYERS, Case, epoch_row

# For each case, how many epochs nearhop trains.
SMALL = {
    Case("400-40pct", "sage", 2, 32): 400,
    Case("cora", "gatv2", 2, 48): 200,
    Case("citeseer", "gat", 3, 96): 200,
    Case("pubmed", "sage", 3, 128, "batch"): 40,
    Case("tolokers", "gin", 4, 96, "batch"): 40,
    Case("musae-facebook", "gcn", 3, 48): 40,
    Case("10k-80pct", "gcn", 2, 200): 40,
    Case("25k-2pct", "gat", 4, 48, "batch"): 40,
    Case("40k-30pct", "gcn", 4, 128, "batch"): 20,
}
# On 100,000 nodes or more.
LARGE = {
    Case("100k-70pct", "sage", 3, 96, "batch"): 20,
    Case("110k-45pct", "gatv2", 2, 32): 20,
    Case("130k-20pct", "gat", 2, 32): 20,
    Case("200k-5pct", "gin", 2, 48): 20,
    Case(WEB_CRAWL_TENTH, "gcn", 2, 48): 20,
}


def peers_of(case: Case) -> list[str]:
    return ["PyG", "DGL", *["jraph"] * ((case.model, case.norm) == ("gcn", "none"))]


def tables(launcher: Launcher) -> list[Table]:
    rows = [epoch_row(launcher, case, n, peers_of(case)) for case, n in (SMALL | LARGE).items()]
    columns = [
        Value("nearhop", "parameters", "", "parameters"),
        *map(Value, ["nearhop", *STOCK_LAYERS]),
        Ratio("vs fastest peer", STOCK_LAYERS),
    ]
    caption = (
        "float32, dropout 0.5 and Adam, with as many parameters in every library. A generated "
        "graph is named for its nodes and the share of them that is trained on."
    )
    return [Table("Training epoch", caption, rows, columns)]

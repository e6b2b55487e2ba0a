"""A full-graph training epoch, against PyG, DGL, jraph and a DGL GCN that is pruned by hand."""

from bench.launcher import Launcher
from bench.table import Ratio, Table, Value
from bench.training_cells import PEERS, PRUNED, STOCK_LAYERS, Case, epoch_row, memory_columns, stock

# For each case, how many epochs nearhop trains, and its peers besides PyG and DGL.
CASES = {
    Case("pubmed", "gcn", 2, 16): (1000, ["jraph", PRUNED]),
    Case("arxiv", "gcn", 3, 256): (12, ["jraph", PRUNED]),
    Case("arxiv", "sage", 3, 256): (12, []),
    Case("arxiv", "gat", 2, 128): (12, []),
    Case("reddit-8th", "gcn", 2, 128): (40, [PRUNED]),
    Case("sparse-labels", "gcn", 2, 64): (40, [PRUNED]),
}


def tables(launcher: Launcher) -> list[Table]:
    rows = [
        epoch_row(launcher, case, epochs, ["PyG", "DGL", *others], launcher.stock_memory)
        for case, (epochs, others) in CASES.items()
    ]
    times = [
        *map(Value, ["nearhop", *PEERS]),
        Ratio("vs fastest peer", STOCK_LAYERS),
        Ratio(f"vs {PRUNED}", [PRUNED]),
    ]
    run = [
        Value("nearhop", "kernel", "", "kernel"),
        Value("nearhop", "epochs", "", "epochs"),
        Value("nearhop", "setup_seconds", "s", "set-up"),
        Value("nearhop", "total_seconds", "s", "total"),
    ]
    if launcher.stock_memory:
        memory = memory_columns("nearhop", [*map(stock, STOCK_LAYERS)])
        allocator = "the stock allocator"
    else:
        memory = [Value(cell, "peak_rss_mb", "MB") for cell in ["nearhop", *STOCK_LAYERS]]
        allocator = "the tuned allocator, which raises their peak; compare with `--stock-memory`"
    return [
        Table(
            "Training epoch",
            f"float32, dropout 0.5 and Adam. {PRUNED} is a GCN pruned and precomputed by hand.",
            rows,
            times,
        ),
        Table(
            "nearhop's whole run",
            "From empty compile caches, with loading, set-up and one evaluation.",
            rows,
            run,
        ),
        Table("Peak memory", f"Of the whole process. The peers have {allocator}.", rows, memory),
    ]

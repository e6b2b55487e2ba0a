"""The XLA back end on the CPU, against jraph."""

from functools import partial

from bench.launcher import Launcher
from bench.table import Ratio, Row, Table, Value
from bench.training_cells import Case, peer_cells, stock, train_nearhop

CASE, EPOCHS = Case("arxiv", "gcn", 3, 256), 6


def tables(launcher: Launcher) -> list[Table]:
    cells = {"nearhop": partial(train_nearhop, launcher, CASE, EPOCHS, kernel="xla")}
    row = Row(CASE.label, cells | peer_cells(launcher, CASE, ["jraph"], weigh=True))
    columns = [
        Value("nearhop", "kernel", "", "kernel"),
        Value("nearhop"),
        Value("jraph"),
        Ratio("time vs jraph", ["jraph"]),
        Value("nearhop", "peak_rss_mb", "MB"),
        Value(stock("jraph"), "peak_rss_mb", "MB"),
        Ratio("memory vs jraph", [stock("jraph")], field="peak_rss_mb"),
    ]
    caption = "jraph is timed with the tuned allocator, and its peak taken with the stock one."
    return [Table("Training epoch with kernel=xla", caption, [row], columns)]

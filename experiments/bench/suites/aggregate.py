"""One aggregation, against `segment_sum`, MKL and LIBXSMM."""

from functools import partial

from bench.launcher import Launcher
from bench.table import Ratio, Row, Table, Value
from bench.training_cells import memory_columns, stock

WEIGHTED, UNSORTED = "nearhop weighted", "nearhop weighted, by sender"
LIBRARIES = ("MKL", "LIBXSMM")


def _row(launcher: Launcher, graph: str, width: int) -> Row:
    def cell(driver: str, peer: str | None = None, **options: object) -> partial:
        target = f"bench.drivers.with_{driver}:aggregate"
        return partial(launcher.call, target, peer, graph=graph, width=width, **options)

    cells = {
        "nearhop": cell("nearhop", weighted=False),
        WEIGHTED: cell("nearhop", weighted=True, by_receiver=True),
        UNSORTED: cell("nearhop", weighted=True),
        "segment_sum": cell("jax", least=4),
        "MKL": cell("mkl", "pyg"),
        "LIBXSMM": cell("dgl", "dgl"),
    }
    cells |= {stock(name): partial(cells[name], memory=True) for name in ("nearhop", *LIBRARIES)}
    return Row(f"{graph}, width {width}", cells)


def tables(launcher: Launcher) -> list[Table]:
    rows = [_row(launcher, g, width) for g in ("arxiv", "reddit-8th") for width in (16, 64, 256)]
    caption = (
        "The sum over each node's neighbours, in float32. MKL's is weighted; those of "
        "`segment_sum` and LIBXSMM (through DGL) are not. MKL and `nearhop weighted` get edges "
        "and weights sorted by receiver. `adjacency` is timed on its first call."
    )
    columns = [
        *map(Value, ["nearhop", WEIGHTED, UNSORTED, "segment_sum", *LIBRARIES]),
        Ratio("vs segment_sum", ["segment_sum"]),
        Ratio("vs faster library", LIBRARIES),
        Ratio("weighted vs MKL", ["MKL"], ours=WEIGHTED),
        Ratio("by sender vs MKL", ["MKL"], ours=UNSORTED),
        Value("nearhop", "setup_seconds", name="adjacency"),
    ]
    memory = memory_columns(stock("nearhop"), [*map(stock, LIBRARIES)])
    weighing = "Of the whole process, with imports and the graph, under the stock allocator."
    return [
        Table("One aggregation", caption, rows, columns),
        Table("Peak memory", weighing, rows, memory),
    ]

"""One aggregation, against `segment_sum`, MKL and LIBXSMM."""

from functools import partial

from bench.launcher import Launcher
from bench.table import Ratio, Row, Table, Value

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
    return Row(f"{graph}, width {width}", cells)


def tables(launcher: Launcher) -> list[Table]:
    rows = [_row(launcher, g, width) for g in ("arxiv", "reddit-8th") for width in (16, 64, 256)]
    caption = (
        "The sum over each node's neighbours, in float32. MKL's is weighted; those of "
        "`segment_sum` and LIBXSMM (through DGL) are not. MKL and `nearhop weighted` get edges "
        "and weights sorted by receiver. `adjacency` is timed on its first call."
    )
    columns = [
        *map(Value, rows[0].cells),
        Ratio("vs segment_sum", ["segment_sum"]),
        Ratio("vs faster library", LIBRARIES),
        Ratio("weighted vs MKL", ["MKL"], ours=WEIGHTED),
        Ratio("by sender vs MKL", ["MKL"], ours=UNSORTED),
        Value("nearhop", "setup_seconds", name="adjacency"),
    ]
    return [Table("One aggregation", caption, rows, columns)]

"""The cells that train one network on one whole graph, in nearhop and in its peers."""

from dataclasses import asdict, dataclass
from functools import partial

from bench.drivers.problem import ATTENTION, DROPOUT, HEADS, LEARNING_RATE
from bench.launcher import Launcher
from bench.table import Ratio, Row, Value

PRUNED = "DGL pruned"
STOCK_LAYERS = ("PyG", "DGL", "jraph")
PEERS = {
    "PyG": ("bench.drivers.with_pyg:epoch", "pyg"),
    "DGL": ("bench.drivers.with_dgl:epoch", "dgl"),
    "jraph": ("bench.drivers.with_jax:jraph_epoch", None),
    PRUNED: ("bench.drivers.with_dgl:pruned_epoch", "dgl"),
}


@dataclass(frozen=True)
class Case:
    """A network on a graph. `hidden` is the total over the heads; `norm` may be "batch"."""

    graph: str
    model: str
    layers: int
    hidden: int
    norm: str = "none"

    @property
    def label(self) -> str:
        name = self.model.upper().replace("V2", "v2")
        norm = "" if self.norm == "none" else f", {self.norm} norm"
        return f"{self.graph}, {name} {self.layers} x {self.hidden}{norm}"


def stock(peer: str) -> str:
    """The name of the cell that weighs `peer` with the stock allocator."""
    return f"{peer} stock"


def memory_columns(ours: str, peers: list[str]) -> list[Value | Ratio]:
    """The peak of each of these cells, and the smallest peer's over ours."""
    peaks = [Value(cell, "peak_rss_mb", "MB") for cell in (ours, *peers)]
    return [*peaks, Ratio("vs smallest peer", peers, ours, "peak_rss_mb")]


def peer_cells(launcher: Launcher, case: Case, peers: list[str], weigh: bool) -> dict:
    cells = {peer: partial(launcher.call, *PEERS[peer], **asdict(case)) for peer in peers}
    weighed = {stock(peer): partial(cells[peer], memory=True) for peer in peers if peer != PRUNED}
    return cells | weighed if weigh else cells


def overrides(launcher: Launcher, case: Case, epochs: int, **keys: object) -> list[str]:
    """The words of `nearhop train` that give it the peers' graph, network and optimiser."""
    settings = {
        "data": "file",
        "data.path": f"'{launcher.graph(case.graph)}'",
        "model": case.model,
        "model.layers": case.layers,
        "model.hidden": case.hidden,
        "model.norm": case.norm,
        "model.dropout": DROPOUT,
        **({"model.heads": HEADS} if case.model in ATTENTION else {}),
        "optimizer.lr": LEARNING_RATE,
        "train.epochs": epochs,
        **keys,
    }
    return [f"{key}={value}" for key, value in settings.items()]


def train_nearhop(launcher: Launcher, case: Case, epochs: int, **keys: object) -> dict:
    """The peers never evaluate, so this does it only once, at the end."""
    keys = {"train.eval_every": epochs} | keys
    (result,) = launcher.train(*overrides(launcher, case, epochs, **keys))
    del result["losses"]
    return result | {"seconds": result["epoch_seconds"], "epochs": epochs}


def epoch_row(
    launcher: Launcher, case: Case, epochs: int, peers: list[str], weigh: bool = False
) -> Row:
    cells = {"nearhop": partial(train_nearhop, launcher, case, epochs)}
    return Row(case.label, cells | peer_cells(launcher, case, peers, weigh), ["parameters"])

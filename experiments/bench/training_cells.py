"""The cells that train one network on one whole graph, for the suites `epoch` and `xla`."""

from dataclasses import asdict, dataclass
from functools import partial

from bench.drivers.problem import DROPOUT, HEADS, LEARNING_RATE
from bench.launcher import Launcher

PRUNED = "DGL pruned"
PEERS = {
    "PyG": ("bench.drivers.with_pyg:epoch", "pyg"),
    "DGL": ("bench.drivers.with_dgl:epoch", "dgl"),
    "jraph": ("bench.drivers.with_jax:jraph_epoch", None),
    PRUNED: ("bench.drivers.with_dgl:pruned_epoch", "dgl"),
}


@dataclass(frozen=True)
class Case:
    """A network on a graph. `hidden` is the total over the heads."""

    graph: str
    model: str
    layers: int
    hidden: int

    @property
    def label(self) -> str:
        return f"{self.graph}, {self.model.upper()} {self.layers} x {self.hidden}"


def stock(peer: str) -> str:
    """The name of the cell that weighs `peer` with the stock allocator."""
    return f"{peer} stock"


def peer_cells(launcher: Launcher, case: Case, peers: list[str], weigh: bool) -> dict:
    cells = {peer: partial(launcher.call, *PEERS[peer], **asdict(case)) for peer in peers}
    weighed = {stock(peer): partial(cells[peer], memory=True) for peer in peers if peer != PRUNED}
    return cells | weighed if weigh else cells


def train_nearhop(launcher: Launcher, case: Case, epochs: int, **keys: str) -> dict:
    """The peers never evaluate, so this does it only once, at the end."""
    settings = {
        "data": "file",
        "data.path": f"'{launcher.graph(case.graph)}'",
        "model": case.model,
        "model.layers": case.layers,
        "model.hidden": case.hidden,
        "model.dropout": DROPOUT,
        **({"model.heads": HEADS} if case.model == "gat" else {}),
        "optimizer.lr": LEARNING_RATE,
        "train.epochs": epochs,
        "train.eval_every": epochs,
        **keys,
    }
    (result,) = launcher.train(*(f"{key}={value}" for key, value in settings.items()))
    del result["losses"]
    return result | {"seconds": result["epoch_seconds"], "epochs": epochs}

"""The inputs and the network that every library is given."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

DROPOUT, LEARNING_RATE, HEADS = 0.5, 0.01, 4
ATTENTION = ("gat", "gatv2")
FANOUT, BATCH = (15, 10, 5), 1024
WEB_CRAWL, WEB_CRAWL_TENTH = "cnr-2000-1pct", "cnr-2000-10pct"


@dataclass(frozen=True)
class Problem:
    """A benchmark graph. `edges` is (senders, receivers), and the last three list nodes."""

    edges: np.ndarray
    x: np.ndarray
    y: np.ndarray
    train: np.ndarray
    val: np.ndarray
    test: np.ndarray

    @property
    def nodes(self) -> int:
        return len(self.y)

    @property
    def classes(self) -> int:
        return int(self.y.max()) + 1

    def layer_shapes(self, layers: int, hidden: int) -> list[tuple[int, int, int]]:
        """Each layer's inputs, outputs over all heads, and heads if it has attention."""
        widths = pairwise([self.x.shape[1], *[hidden] * (layers - 1), self.classes])
        return [(*pair, HEADS if i < layers - 1 else 1) for i, pair in enumerate(widths)]

    def accuracies(self, predicted: np.ndarray) -> tuple[float, float]:
        """On the validation nodes and on the test nodes, given every node's class."""
        right = predicted == self.y
        return float(right[self.val].mean()), float(right[self.test].mean())

    def edges_by_receiver(self, self_loops: bool = False) -> np.ndarray:
        edges = self.edges
        if self_loops:
            edges = np.c_[edges, np.tile(np.arange(self.nodes, dtype=edges.dtype), (2, 1))]
        return np.take(edges, np.argsort(edges[1], kind="stable"), axis=1)


def read_problem(graph: str) -> Problem:
    with np.load(graph) as file:
        nodes = (np.flatnonzero(file[f"{part}_mask"]) for part in ("train", "val", "test"))
        return Problem(file["edge_index"], file["x"], file["y"], *nodes)


def random_rows(*shape: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal(shape, np.float32)

"""The inputs and the network that every library is given."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

DROPOUT, LEARNING_RATE, HEADS = 0.5, 0.01, 4
FANOUT, BATCH = (15, 10, 5), 1024
WEB_CRAWL = "cnr-2000-1pct"


@dataclass(frozen=True)
class Problem:
    """A benchmark graph. `edges` is (senders, receivers), and `train` and `test` list nodes."""

    edges: np.ndarray
    x: np.ndarray
    y: np.ndarray
    train: np.ndarray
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

    def edges_by_receiver(self, self_loops: bool = False) -> np.ndarray:
        edges = self.edges
        if self_loops:
            edges = np.c_[edges, np.tile(np.arange(self.nodes, dtype=edges.dtype), (2, 1))]
        return np.take(edges, np.argsort(edges[1], kind="stable"), axis=1)


def read_problem(graph: str) -> Problem:
    with np.load(graph) as file:
        nodes = (np.flatnonzero(file[f"{part}_mask"]) for part in ("train", "test"))
        return Problem(file["edge_index"], file["x"], file["y"], *nodes)


def random_rows(*shape: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal(shape, np.float32)

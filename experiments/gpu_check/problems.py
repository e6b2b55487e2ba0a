"""What is timed, the same for nearhop and its peers."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import numpy as np
from bench.drivers.problem import HEADS, Problem, random_rows, read_problem

GRAPHS = ("arxiv", "reddit-8th", "sparse-labels")
EPOCH, AGGREGATE, ATTEND = "epoch", "aggregate", "attention"
LAYERS, HIDDEN, SLOPE = 3, 256, 0.2


def problems(folder: str, tiny: bool) -> Iterator[tuple[str, str, Path, int | str]]:
    """Each row's label, kind, graph, and width or model. Epochs come first: they decide `auto`."""
    for graph in ["tiny"] if tiny else GRAPHS:
        path, first = Path(folder, f"{graph}.npz"), graph in ("tiny", GRAPHS[0])
        for model in ["GCN"] if tiny else ["GCN", "SAGE", "GAT"] * first:
            yield f"{EPOCH}: {graph}, {model} {LAYERS} x {HIDDEN}", EPOCH, path, model
        for width in [16] if tiny else [16, 64, 256]:
            yield f"{AGGREGATE}: {graph}, width {width}", AGGREGATE, path, width
        for width in [16] if tiny else [64, 256][: 1 + first]:
            yield f"{ATTEND}: {graph}, {HEADS} x {width // HEADS}", ATTEND, path, width


@lru_cache(1)
def read(path: Path) -> tuple[Problem, np.ndarray, np.ndarray]:
    """The problem, its edges sorted by receiver, and where each receiver's start."""
    problem = read_problem(str(path))
    edges = problem.edges_by_receiver()
    return problem, edges, np.searchsorted(edges[1], np.arange(problem.nodes + 1)).astype(np.int32)


@lru_cache(1)
def inputs(nodes: int, kind: str, width: int) -> tuple[np.ndarray, ...]:
    """Rows to sum; or rows with heads, and the senders' and the receivers' part of each logit."""
    if kind == AGGREGATE:
        return (random_rows(nodes, width),)
    logits = (random_rows(nodes, HEADS, seed=seed) for seed in (1, 2))
    return random_rows(nodes, HEADS, width // HEADS), *logits


def check_answer(got: np.ndarray, path: Path, kind: str, width: int) -> None:
    """Compare the largest hub and some other rows with float64 sums."""
    problem, (senders, _), offsets = read(path)
    x, *logits = inputs(problem.nodes, kind, width)
    for row in [np.diff(offsets).argmax(), *np.linspace(0, problem.nodes - 1, 200, dtype=int)]:
        own = senders[offsets[row] : offsets[row + 1]]
        terms = x[own].astype(np.float64)
        if logits:
            scores = logits[0][own].astype(np.float64) + logits[1][row]
            weights = np.exp(np.maximum(scores, SLOPE * scores))
            terms *= (weights / weights.sum(0))[..., None]
        if not (abs(got[row] - terms.sum(0)) <= 1e-5 * abs(terms).sum(0)).all():
            raise AssertionError(f"row {row}, of {len(own)} edges, is wrong")

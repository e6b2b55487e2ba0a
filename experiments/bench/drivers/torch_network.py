"""Training and inference of conv, ReLU, dropout, ..., conv in PyTorch, for PyG and DGL alike."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import torch
from torch.nn import functional

from bench.drivers.problem import DROPOUT, LEARNING_RATE, Problem
from bench.measure import Work, steady, timed


@dataclass(frozen=True)
class Network:
    """`apply(i, h)` runs `convs[i]`, and the first one reads `x`."""

    convs: torch.nn.ModuleList
    apply: Callable[[int, torch.Tensor], torch.Tensor]
    x: torch.Tensor
    setup_seconds: float | None = None

    def __call__(self, train: bool) -> torch.Tensor:
        h = self.apply(0, self.x)
        for i in range(1, len(self.convs)):
            h = self.apply(i, functional.dropout(h.relu_(), DROPOUT, train))
        return h


def training(network: Network, rows: torch.Tensor | slice, labels: torch.Tensor) -> Work:
    optimizer = torch.optim.Adam(network.convs.parameters(), lr=LEARNING_RATE)

    def epoch() -> float:
        optimizer.zero_grad()
        loss = functional.cross_entropy(network(train=True)[rows], labels)
        loss.backward()
        optimizer.step()
        return loss.item()

    return Work(epoch, network.setup_seconds)


def sampled_training(
    whole: Network, batches: Callable[[], Iterable[tuple]], problem: Problem, epochs: int
) -> dict:
    """Train on batches of (apply, x, labels), and test `whole` with all its neighbours."""
    optimizer = torch.optim.Adam(whole.convs.parameters(), lr=LEARNING_RATE)

    def epoch() -> None:
        for apply, x, labels in batches():
            optimizer.zero_grad()
            outputs = replace(whole, apply=apply, x=x)(train=True)
            functional.cross_entropy(outputs[: len(labels)], labels).backward()
            optimizer.step()

    seconds = steady([timed(epoch)[1] for _ in range(epochs)])
    right = inferring(whole).step().argmax(1).numpy() == problem.y
    return {"seconds": seconds, "test_metric": float(right[problem.test].mean())}


def inferring(network: Network) -> Work:
    network.convs.eval()
    return Work(torch.no_grad()(lambda: network(train=False)), network.setup_seconds)

"""Training and inference of conv, ReLU, dropout, ..., conv in PyTorch, for PyG and DGL alike."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch.nn import functional

from bench.drivers.problem import DROPOUT, LEARNING_RATE
from bench.measure import Work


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


def inferring(network: Network) -> Work:
    network.convs.eval()
    return Work(torch.no_grad()(lambda: network(train=False)), network.setup_seconds)

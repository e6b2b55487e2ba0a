"""Training and inference of conv, norm, ReLU, dropout, ..., conv, for PyG and DGL alike."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice

import torch
from torch.nn import BatchNorm1d, Linear, ModuleList, ReLU, Sequential, functional

from bench.drivers.problem import DROPOUT, LEARNING_RATE, Problem
from bench.measure import Work, steady, timed

WEIGHED_BATCHES = 6
Batches = Callable[[], Iterable[tuple]]
"""An epoch's batches, each (apply, x, labels)."""


@dataclass(frozen=True)
class Network:
    """`apply(i, h)` runs `convs[i]`, and the first one reads `x`. `norms` may be empty."""

    convs: ModuleList
    apply: Callable[[int, torch.Tensor], torch.Tensor]
    x: torch.Tensor
    setup_seconds: float | None = None
    norms: ModuleList = field(default_factory=ModuleList)

    def __call__(self, train: bool) -> torch.Tensor:
        h = self.apply(0, self.x)
        for i in range(1, len(self.convs)):
            if self.norms:
                h = self.norms[i - 1].train(train)(h)
            h = self.apply(i, functional.dropout(h.relu_(), DROPOUT, train))
        return h


def new_layers(
    library: Mapping[str, Callable],
    problem: Problem,
    model: str,
    layers: int,
    hidden: int,
    norm: str,
) -> tuple[ModuleList, ModuleList]:
    """The convs and the norms. A library's GIN takes a perceptron, and its others a shape."""

    def conv(inputs: int, outputs: int, heads: int) -> torch.nn.Module:
        if model != "gin":
            return library[model](inputs, outputs, heads)
        inner, outer = Linear(inputs, hidden), Linear(hidden, outputs)
        return library[model](Sequential(inner, ReLU(inplace=True), outer))

    convs = ModuleList(conv(*shape) for shape in problem.layer_shapes(layers, hidden))
    count = {"none": 0, "batch": layers - 1}[norm]
    return convs, ModuleList(BatchNorm1d(hidden) for _ in range(count))


def training(network: Network, rows: torch.Tensor | slice, labels: torch.Tensor) -> Work:
    parameters = [*network.convs.parameters(), *network.norms.parameters()]
    optimizer = torch.optim.Adam(parameters, lr=LEARNING_RATE)

    def epoch() -> float:
        optimizer.zero_grad()
        loss = functional.cross_entropy(network(train=True)[rows], labels)
        loss.backward()
        optimizer.step()
        return loss.item()

    return Work(epoch, network.setup_seconds, sum(p.numel() for p in parameters))


def whole_graph_training(network: Network, problem: Problem) -> Work:
    rows, labels = map(torch.from_numpy, (problem.train, problem.y[problem.train]))
    return replace(training(network, rows, labels), evaluate=lambda: _accuracies(network, problem))


def _accuracies(network: Network, problem: Problem) -> tuple[float, float]:
    with torch.no_grad():
        return problem.accuracies(network(train=False).numpy().argmax(1))


def _sampled_epoch(convs: ModuleList, batches: Batches) -> Callable[[], Iterator[float]]:
    """A function that trains for an epoch, as far as its losses are asked for."""
    optimizer = torch.optim.Adam(convs.parameters(), lr=LEARNING_RATE)

    def epoch() -> Iterator[float]:
        for apply, x, labels in batches():
            optimizer.zero_grad()
            outputs = Network(convs, apply, x)(train=True)
            loss = functional.cross_entropy(outputs[: len(labels)], labels)
            loss.backward()
            optimizer.step()
            yield loss.item()

    return epoch


def sampled_training(whole: Network, batches: Batches, problem: Problem, epochs: int) -> dict:
    """Train on the batches, and test `whole` with all its neighbours."""
    epoch = _sampled_epoch(whole.convs, batches)
    seconds = steady([timed(sum, epoch())[1] for _ in range(epochs)])
    return {"seconds": seconds, "test_metric": _accuracies(whole, problem)[1]}


def first_batches(convs: ModuleList, batches: Batches) -> Work:
    """Enough of sampled training to weigh it."""
    epoch = _sampled_epoch(convs, batches)
    return Work(lambda: sum(islice(epoch(), WEIGHED_BATCHES)))


def inferring(network: Network) -> Work:
    network.convs.eval()
    return Work(torch.no_grad()(lambda: network(train=False)), network.setup_seconds)

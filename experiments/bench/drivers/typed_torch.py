"""RGCN and HAN in PyTorch, for PyG and DGL alike. A short trial picks the fastest of each route."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional

from bench.drivers.problem import DROPOUT, LEARNING_RATE
from bench.drivers.typed_problem import HAN_WIDTH, RGCN_LAYERS, TypedProblem, read_typed
from bench.measure import Work, time_steps, timed

Product = Callable[[sparse.csr_array], Callable[[Tensor], Tensor]]
"""Prepares a constant matrix, and returns the function that multiplies by it."""


def csr_product(matrix: sparse.csr_array) -> Callable:
    parts = map(torch.from_numpy, (matrix.indptr, matrix.indices, matrix.data))
    return torch.sparse_csr_tensor(*parts, matrix.shape).matmul


def _bag_product(matrix: sparse.csr_array) -> Callable:
    ids, offsets, values = map(torch.from_numpy, (matrix.indices, matrix.indptr[:-1], matrix.data))
    return partial(
        functional.embedding_bag, ids, offsets=offsets, mode="sum", per_sample_weights=values
    )


FEATURE_PRODUCTS = [lambda x: torch.from_numpy(x.toarray()).matmul, csr_product, _bag_product]


def _trial(step: Callable[[], object]) -> float:
    return min(timed(step)[1] for _ in range(3))


def _fastest(products: list[Product], matrix: sparse.csr_array, width: int) -> Callable:
    """The trial includes the backward pass if gradients are on."""
    rows = torch.randn(matrix.shape[1], width, requires_grad=torch.is_grad_enabled())
    cotangent = torch.randn(matrix.shape[0], width)

    def step(product: Callable) -> object:
        out = product(rows)
        return torch.autograd.grad(out, rows, cotangent) if rows.requires_grad else out

    return min((make(matrix) for make in products), key=lambda f: _trial(partial(step, f)))


@dataclass(frozen=True)
class Library:
    """What a peer brings.

    Attributes:
        products: Its sparse products.
        relational: From (edges, their relations, nodes), with all types in one numbering, its
            layers by name. Each maps (inputs, outputs) to a module and a function of the rows.
        attention: From the problem, HAN's layer without a projection, in the same form.
        adam: The options for the fastest Adam that its version of PyTorch has on a CPU.
    """

    products: list[Product]
    relational: Callable[[Tensor, Tensor, int], Mapping[str, Callable]]
    attention: Callable[[TypedProblem], tuple[nn.Module, Callable]]
    adam: Mapping[str, bool]


class Projection(nn.Module):
    """A linear map of one type's features or, without any, an embedding."""

    def __init__(self, library: Library, problem: TypedProblem, name: str, width: int) -> None:
        super().__init__()
        x = problem.x.get(name)
        inputs = problem.counts[name] if x is None else x.shape[1]
        self.matrix = nn.Parameter(torch.randn(inputs, width) * inputs**-0.5)
        self.bias = nn.Parameter(torch.zeros(width))
        products = [*FEATURE_PRODUCTS, *library.products]
        self.product = (lambda rows: rows) if x is None else _fastest(products, x, width)

    def forward(self) -> Tensor:
        return self.product(self.matrix) + self.bias


class Bipartite(nn.Module):
    """An RGCN layer with a sparse product for each relation, and rows for the types `wanted`."""

    def __init__(self, means: list[tuple], wanted: list[str], inputs: int, outputs: int) -> None:
        super().__init__()
        self.means, self.wanted = [mean for mean in means if mean[1] in wanted], wanted
        self.maps = nn.ModuleList(nn.Linear(inputs, outputs, bias=False) for _ in self.means)
        self.root = nn.Linear(inputs, outputs)

    def forward(self, rows: dict[str, Tensor]) -> dict[str, Tensor]:
        out = {name: self.root(rows[name]) for name in self.wanted}
        for (start, end, mean), linear in zip(self.means, self.maps, strict=True):
            h = rows[start]
            shrinks = len(h) <= len(out[end]) or linear.out_features < linear.in_features
            out[end] += mean(linear(h)) if shrinks else linear(mean(h))
        return out


def _rgcn_routes(library: Library, problem: TypedProblem, hidden: int) -> dict[str, tuple]:
    counts, target = problem.counts, problem.target
    projections = nn.ModuleDict({t: Projection(library, problem, t, hidden) for t in counts})
    shapes = list(pairwise([*[hidden] * RGCN_LAYERS, problem.classes]))
    first = dict(zip(counts, np.cumsum([0, *counts.values()]).tolist(), strict=False))

    means, stacked, kinds = [], [], []
    for kind, (start, end, edges) in enumerate(problem.relations):
        shares = np.float32(1 / np.bincount(edges[1])[edges[1]])
        matrix = sparse.csr_array((shares, tuple(edges[::-1])), (counts[end], counts[start]))
        means.append((start, end, _fastest(library.products, matrix, hidden)))
        stacked.append(torch.from_numpy(edges + np.array([[first[start]], [first[end]]])))
        kinds.append(torch.full(edges.shape[1:], kind))

    # Each layer computes only the types that the next one reads.
    wanted, convs = [target], nn.ModuleList()
    for shape in shapes[::-1]:
        convs.insert(0, Bipartite(means, wanted, *shape))
        wanted = sorted({*wanted, *(start for start, _, _ in convs[0].means)})

    def by_relation(train: bool) -> Tensor:
        rows = convs[0]({name: projections[name]() for name in wanted})
        for conv in convs[1:]:
            rows = conv({t: functional.dropout(h.relu_(), DROPOUT, train) for t, h in rows.items()})
        return rows[target]

    def at_once(layers: tuple, train: bool) -> Tensor:
        h = layers[0](torch.cat([projection() for projection in projections.values()]))
        for layer in layers[1:]:
            h = layer(functional.dropout(h.relu_(), DROPOUT, train))
        return h[first[target] : first[target] + counts[target]]

    routes = {"by relation": ([projections, convs], by_relation)}
    whole = torch.cat(stacked, 1), torch.cat(kinds), sum(counts.values())
    for name, make in library.relational(*whole).items():
        modules, layers = zip(*(make(*shape) for shape in shapes), strict=True)
        routes[name] = [projections, *modules], partial(at_once, layers)
    return routes


def _han_routes(library: Library, problem: TypedProblem, _: int) -> dict[str, tuple]:
    projection = Projection(library, problem, problem.target, HAN_WIDTH)
    (conv, attend), output = library.attention(problem), nn.Linear(HAN_WIDTH, problem.classes)

    def forward(train: bool) -> Tensor:
        return output(functional.dropout(attend(projection()), DROPOUT, train))

    return {"by metapath": ([projection, conv, output], forward)}


def _step(
    library: Library, problem: TypedProblem, train: bool, modules: list, forward: Callable
) -> Callable:
    network = nn.ModuleList(modules).train(train)
    if not train:
        return partial(forward, False)
    optimizer = torch.optim.Adam(network.parameters(), lr=LEARNING_RATE, **library.adam)
    rows, labels = map(torch.from_numpy, (problem.train, problem.labels))
    if labels.ndim == 1:
        criterion = partial(functional.cross_entropy, target=labels.long())
    else:
        criterion = partial(functional.binary_cross_entropy_with_logits, target=labels.float())

    def epoch() -> float:
        optimizer.zero_grad()
        loss = criterion(forward(True)[rows])
        loss.backward()
        optimizer.step()
        return loss.item()

    return epoch


def measure(library: Library, path: str, model: str, hidden: int, train: bool, pace: dict) -> dict:
    torch.set_grad_enabled(train)
    problem = read_typed(path)
    routes = {"rgcn": _rgcn_routes, "han": _han_routes}[model](library, problem, hidden)
    steps = {name: _step(library, problem, train, *route) for name, route in routes.items()}
    trials = {name: _trial(step) for name, step in steps.items()} if len(steps) > 1 else {}
    best = min(steps, key=lambda name: trials.get(name, 0))
    return time_steps(Work(steps[best]), **pace) | {"route": best, "trials": trials}

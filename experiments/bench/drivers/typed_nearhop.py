"""nearhop's cells on typed graphs, and the graphs and models that all such cells start from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
from scipy import sparse

import nearhop
from bench.drivers.problem import DROPOUT, random_rows
from bench.drivers.typed_problem import HAN_HEADS, HAN_WIDTH, RGCN_LAYERS, TINY, TypedProblem
from bench.measure import Work
from nearhop import nn
from nearhop.training.batch import Batch
from nearhop.training.typed.fixed import for_inference
from nearhop.training.typed.placement import Placement
from nearhop.training.typed.ways import subgraphs

NODES, EDGES, CLASSES = 500, 1000, 4  # of each type, and of each relation, in a generated graph


def generate(relations: int) -> tuple[nearhop.TypedGraph, list]:
    """Relations from one type to three others and back, and a metapath along each such pair."""
    rng, found, metapaths = np.random.default_rng(0), {}, []
    for i in range(relations // 2):
        other, ends = "bcd"[i % 3], rng.integers(NODES, size=(2, EDGES))
        found[f"out{i}"] = nearhop.Relation("a", other, *ends)
        found[f"back{i}"] = nearhop.Relation(other, "a", *ends[::-1])
        metapaths.append((f"out{i}", f"back{i}"))
    x = {"a": np.float32(rng.random((NODES, 200)) < 0.005), "b": random_rows(NODES, 32)}
    labels = {"y": rng.integers(CLASSES, size=NODES), "train_mask": rng.random(NODES) < 0.3}
    return nearhop.TypedGraph(dict.fromkeys("abcd", NODES), found, "a", x, **labels), metapaths


def pose(
    data: str, model: str, hidden: int, metapaths: list, relations: int = 8
) -> tuple[Any, nearhop.TypedGraph]:
    """The model and the graph. `hidden` is RGCN's, and `relations` a generated graph's."""
    graph, metapaths = generate(relations) if data == TINY else (nearhop.load(data), metapaths)
    classes = graph.labelled().num_classes
    if model == "rgcn":
        return nn.RGCN(classes, RGCN_LAYERS, hidden, DROPOUT), graph
    kind = {"han": nn.HAN, "magnn": nn.MAGNN}[model]
    return kind(classes, 1, HAN_WIDTH, HAN_HEADS, DROPOUT, metapaths=tuple(metapaths)), graph


@dataclass(frozen=True)
class Built:
    """A model with its weights, and what it reads of the graph, on the host and on the device."""

    model: Any
    graph: nearhop.TypedGraph
    source: Any
    batch: Batch
    variables: dict

    def inference(self) -> Work:
        apply = jax.jit(self.model.apply)
        inputs = self.variables, self.batch.x, self.batch.blocks
        return Work(lambda: apply(*inputs).block_until_ready())

    def projection(self, params: dict, name: str) -> tuple[jax.Array, jax.Array]:
        """One type's matrix and bias."""
        nodes = self.source.nodes
        index = list(nodes.first).index(name)
        first = sum(nodes.widths[:index]) + index
        last, kernel = first + nodes.widths[index], params["projection"]["kernel"]
        return kernel[first:last], kernel[last]


def check_outputs(name: str, outputs: jax.Array, expected: jax.Array) -> None:
    error = float(abs(outputs - expected).max() / abs(expected).max())
    if not error < 1e-4:
        raise ValueError(f"{name} differs from nearhop's outputs by {error:.1e} of the largest")


def build(**case: Any) -> Built:
    model, graph = pose(**case)
    source = subgraphs(model, graph)
    batch = jax.device_put(for_inference(model, source, Placement("auto")))
    variables = jax.jit(model.init)(jax.random.key(0), batch.x, batch.blocks)
    return Built(model, graph, source, batch, variables)


def inference(**case: Any) -> Work:
    return build(**case).inference()


def epoch(epochs: int, **case: Any) -> dict:
    """The peers never evaluate, so this does it only once, at the end."""
    result = nearhop.fit(*pose(**case), epochs=epochs, eval_every=epochs)
    return {"seconds": result.epoch_seconds, "prune": result.prune, "epochs": epochs}


def compilation(**case: Any) -> dict:
    jax.block_until_ready(jax.numpy.ones(2) + 1)  # XLA's first compilation also starts it.
    result = nearhop.fit(*pose(**case), epochs=1)
    return {"seconds": result.setup_seconds - result.measured["subgraph_seconds"]}


def write_problem(path: str, **case: Any) -> dict:
    model, graph = pose(**case, model="han")
    relations = [
        (start, end, np.int32([senders, receivers])[:, np.argsort(receivers, kind="stable")])
        for start, end, senders, receivers in graph.relations.values()
    ]
    metapaths = [np.int32([b.senders, b.receivers]) for b in subgraphs(model, graph).built]
    x = {name: sparse.csr_array(rows, dtype=np.float32) for name, rows in graph.x.items()}
    counts, train = {k: int(n) for k, n in graph.counts.items()}, np.flatnonzero(graph.train_mask)
    TypedProblem(
        counts, graph.target, model.outputs, x, relations, metapaths, train, graph.y[train]
    ).save(Path(path))
    return {}

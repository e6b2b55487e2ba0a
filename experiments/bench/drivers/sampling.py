"""nearhop's sampler alone, matching two batches, and the inputs of the cache benchmarks."""

from dataclasses import replace

import jax
import numpy as np

import nearhop
from bench.drivers.problem import BATCH, DROPOUT, FANOUT, Problem, random_rows, read_problem
from bench.measure import Work, proc_mb
from nearhop.data.store import prepare
from nearhop.nn import SAGE
from nearhop.sampling import Sampler, topology
from nearhop.sampling.prefetch import THREADS, prefetched


def _batches(problem: Problem) -> list[np.ndarray]:
    seeds = np.random.default_rng(0).permutation(problem.train)
    return np.split(seeds, range(BATCH, len(seeds), BATCH))


def training_alone(graph: str, layers: int, hidden: int) -> dict:
    """The peak of `nearhop.fit` for an epoch of SAGE, with no nodes to evaluate."""
    data = replace(nearhop.load(graph), val_mask=None, test_mask=None)
    model = SAGE(data.num_classes, layers, hidden, DROPOUT)
    nearhop.fit(model, data, epochs=1, sampler=nearhop.Neighbors(FANOUT, BATCH))
    return {"peak_rss_mb": proc_mb("self/status", "VmHWM")}


def sampler(graph: str) -> Work:
    problem = read_problem(graph)
    sample, batches = Sampler(topology(*problem.edges, problem.nodes)), _batches(problem)

    def draw(step: int) -> int:
        return len(sample(batches[step], FANOUT, (step,)).nodes)

    return Work(lambda: sum(prefetched(draw, range(len(batches)), THREADS)))


def sampled_edges(graph: str) -> dict:
    """How many edges an epoch draws, over all its batches and hops."""
    problem = read_problem(graph)
    sample = Sampler(topology(*problem.edges, problem.nodes))
    samples = (sample(seeds, FANOUT, (step,)) for step, seeds in enumerate(_batches(problem)))
    return {"sampled_edges": sum(len(hop.senders) for drawn in samples for hop in drawn.hops)}


def matching(graph: str, library: str) -> Work:
    """Find the nodes that two consecutive batches share, and where each has them."""
    problem = read_problem(graph)
    sample, batches = Sampler(topology(*problem.edges, problem.nodes)), _batches(problem)
    ids = [sample(batches[step % len(batches)], FANOUT, (step,)).nodes for step in range(2)]
    if library == "numpy":
        return Work(lambda: np.intersect1d(*ids, return_indices=True))
    ids = jax.device_put(ids)
    return Work(lambda: nearhop.cache.match(*ids, problem.nodes).block_until_ready())


def write_split(graph: str, path: str, first: float | None) -> dict:
    """The graph with 2,000 nodes to evaluate, and the `first` share of nodes to train on if set."""
    with np.load(graph) as file:
        arrays = dict(file)
    nodes = len(arrays["y"])
    if first:
        arrays["train_mask"] = np.arange(nodes) < first * nodes
    np.savez(path, **arrays | _few_held_out(arrays["train_mask"]))
    return {}


def write_wide_store(graph: str, path: str, width: int) -> dict:
    loaded = nearhop.load(graph)
    x = random_rows(loaded.num_nodes, width)
    prepare(replace(loaded, x=x, **_few_held_out(loaded.train_mask)), path)
    return {"megabytes": x.nbytes / 1e6}


def _few_held_out(train: np.ndarray) -> dict[str, np.ndarray]:
    rank = np.cumsum(~train) * ~train
    return {"val_mask": (rank > 0) & (rank <= 1000), "test_mask": (rank > 1000) & (rank <= 2000)}

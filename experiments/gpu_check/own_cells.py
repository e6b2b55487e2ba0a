"""The stages that run under JAX: nearhop's cells, and those of XLA and cuSPARSE."""

from collections.abc import Callable
from functools import cache, lru_cache, partial
from pathlib import Path
from unittest import mock

import jax
import jax.numpy as jnp
import llvmlite
import numpy as np
import optax
from bench.graphs import write_graph
from jax.experimental import sparse

import nearhop
from gpu_check import problems, report
from gpu_check.problems import AGGREGATE, EPOCH, HIDDEN, LAYERS, SLOPE
from gpu_check.stage import Cells, seconds
from nearhop.data.demo import demo_graph
from nearhop.kernels import sweep
from nearhop.kernels.backends import cuda, verdict
from nearhop.kernels.backends.gpu import Gpu

MODELS = ("GCN", "SAGE", "GAT", "GIN", "GATv2")
TOLERANCE = 2e-4


def card(folder: str, tiny: bool) -> Cells:
    def describe() -> dict:
        x = jnp.zeros(2**20 if tiny or not cuda.cards() else 2**28)
        copy = seconds(partial(jax.jit(lambda x: x + 1), x), jax.block_until_ready)
        return {
            "name": x.device.device_kind,
            "cuda": bool(cuda.cards()),
            "bytes_per_second": 2 * x.nbytes / copy,
            "versions": f"jax {jax.__version__}, llvmlite {llvmlite.__version__}",
        }

    yield "machine", "card", describe


def graphs(folder: str, tiny: bool) -> Cells:
    for path in dict.fromkeys(path for _, _, path, _ in problems.problems(folder, tiny)):
        yield "machine", path.stem, partial(write_graph, path.stem, 0, str(path))


def record(folder: str, tiny: bool, passed: bool, speedup: float | None) -> Cells:
    yield (
        "machine",
        "verdict",
        lambda: {"path": str(verdict.record(cuda.cards()[0], passed, speedup))},
    )


def training(folder: str, tiny: bool) -> Cells:
    def losses(name: str, kernel: str) -> np.ndarray:
        graph = demo_graph()
        options = {"attention_dropout": 0.1} if "GAT" in name else {}
        model = getattr(nearhop.nn, name)(int(graph.y.max()) + 1, **options)
        # Adam would hide a gradient of the wrong size.
        optimizer = optax.sgd(0.002 if name == "GIN" else 0.2)
        result = nearhop.fit(model, graph, optimizer=optimizer, epochs=5, kernel=kernel)
        assert result.kernel == kernel
        return np.array(result.losses)

    @cache
    def on_the_cpu(name: str) -> np.ndarray:
        with jax.default_device(jax.devices("cpu")[0]):
            return losses(name, "xla")

    def compare(name: str, kernel: str) -> dict:
        return compare_losses(losses(name, kernel), on_the_cpu(name))

    for name in MODELS[: 1 if tiny else None]:
        for cell, kernel in ((report.GENERATED, "jit"), (report.XLA, "xla")):
            yield f"{report.LOSSES}: {name}", cell, partial(compare, name, kernel)


def compare_losses(got: np.ndarray, expected: np.ndarray) -> dict:
    difference = abs(got / expected - 1).max()
    if not difference <= TOLERANCE:
        raise AssertionError(f"the losses are {got}, and on the CPU {expected}")
    return {"difference": f"{difference:.0e}"}


def timings(folder: str, tiny: bool) -> Cells:
    for row, kind, path, size in problems.problems(folder, tiny):
        if kind == EPOCH:
            yield row, report.GENERATED, partial(_epoch, path, size, "jit")
            yield row, report.XLA, partial(_epoch, path, size, "xla")
            continue
        timer = partial(_time, path, kind, size)
        yield row, report.GENERATED, partial(timer, partial(_nearhop, "jit"))
        for assignment in report.ASSIGNMENTS:
            yield row, assignment, partial(_assigned, assignment, timer)
        yield row, report.XLA, partial(timer, partial(_nearhop, "xla"))
        yield row, report.SEGMENTS, partial(timer, _segments)
        if kind == AGGREGATE:
            yield row, report.CUSPARSE[0], partial(timer, _cusparse)


def training_graph(path: Path) -> nearhop.Graph:
    problem = problems.read(path)[0]
    train = np.isin(np.arange(problem.nodes), problem.train)
    return nearhop.Graph(*problem.edges, problem.nodes, x=problem.x, y=problem.y, train_mask=train)


def _epoch(path: Path, model: str, kernel: str) -> dict:
    graph = training_graph(path)
    network = getattr(nearhop.nn, model)(graph.num_classes, layers=LAYERS, hidden=HIDDEN)
    return {"seconds": nearhop.fit(network, graph, epochs=10, kernel=kernel).epoch_seconds}


def _time(path: Path, kind: str, width: int, method: Callable[[Path], tuple]) -> dict:
    (problem, edges, _), (function, graph) = problems.read(path), method(path)
    args = jax.device_put((graph, *problems.inputs(problem.nodes, kind, width)))
    call = partial(jax.jit(function), *args)
    problems.check_answer(np.asarray(call()), path, kind, width)
    time = seconds(call, jax.block_until_ready)
    # An index and a row for each edge, and a result for each node. Caches serve some of the rows.
    moved = 4 * (edges.shape[1] * (width + 1) + problem.nodes * width)
    return {"seconds": time, "bytes_per_second": moved / time}


def _assigned(assignment: str, timer: Callable[[Callable], dict]) -> dict:
    jax.clear_caches()
    try:
        with mock.patch.dict(sweep._GENERATORS, cuda=Gpu(assignment)):
            return timer(partial(_nearhop, "jit"))
    finally:
        jax.clear_caches()


@lru_cache(1)
def _adjacency(path: Path) -> nearhop.Block:
    problem, edges, _ = problems.read(path)
    return nearhop.adjacency(*edges, problem.nodes)


def _nearhop(kernel: str, path: Path) -> tuple:
    def score(src: tuple, dst: jax.Array, _: None) -> tuple:
        return jax.nn.leaky_relu(src[1] + dst, SLOPE), src[0]

    def function(adj: nearhop.Block, x: jax.Array, *logits: jax.Array) -> jax.Array:
        if not logits:
            return nearhop.aggregate(adj, x, kernel=kernel)
        return nearhop.propagate(adj, score, (x, logits[0]), logits[1], None, "softmax", kernel)

    return function, _adjacency(path)


def _segments(path: Path) -> tuple:
    def function(edges: jax.Array, x: jax.Array, *logits: jax.Array) -> jax.Array:
        senders, receivers = edges

        def segment(reduce: Callable, rows: jax.Array) -> jax.Array:
            return reduce(rows, receivers, len(x), indices_are_sorted=True)

        rows = x[senders]
        if logits:
            scores = jax.nn.leaky_relu(logits[0][senders] + logits[1][receivers], SLOPE)
            weights = jnp.exp(scores - segment(jax.ops.segment_max, scores)[receivers])
            rows *= (weights / segment(jax.ops.segment_sum, weights)[receivers])[..., None]
        return segment(jax.ops.segment_sum, rows)

    return function, tuple(problems.read(path)[1])


def _cusparse(path: Path) -> tuple:
    problem, (senders, _), offsets = problems.read(path)

    def function(rows: tuple, x: jax.Array) -> jax.Array:
        return sparse.csr_matmat(sparse.CSR(rows, shape=(problem.nodes,) * 2), x)

    return function, (np.ones(len(senders), np.float32), senders, offsets)

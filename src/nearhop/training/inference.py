"""`infer`: a trained model's outputs at every node of a graph, or of a store of any size."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from flax.errors import ScopeParamShapeError

from nearhop.data.store import Store
from nearhop.data.transforms import normalize_rows
from nearhop.errors import NearhopError
from nearhop.graph.graph import Graph
from nearhop.graph.validation import check_count, check_graph, check_rows
from nearhop.kernels.sweep import check_kernel
from nearhop.nn import models
from nearhop.training.batch import Batch, node_outputs, whole_graph
from nearhop.training.layer_calls import LayerCall, layer_calls, watch_layers
from nearhop.training.layerwise import run_layers
from nearhop.training.windows import ROW_COST, shared_array, windows_of

CHUNK = 2**22
_PIECE_BYTES = 2**23
_PROBE_NODES, _PROBE_EDGES = 23, 67
_STREAMED = {"offsets", "senders", "weights", "edges", "x"}


@dataclass(frozen=True, eq=False)
class Inference:
    """Row i of each array belongs to node i.

    Attributes:
        outputs: What the model returns in evaluation.
        embeddings: The input of its last layer, if that was asked for.
        notes: Sentences saying how it was run.
    """

    outputs: np.ndarray
    embeddings: np.ndarray | None
    notes: tuple[str, ...]


def infer(
    model: nn.Module,
    variables: Any,
    graph: Graph | Store,
    *,
    embeddings: bool = False,
    normalize: bool = False,
    chunk: int = CHUNK,
    kernel: str = "auto",
    on_note: Callable[[str], None] = lambda note: None,
) -> Inference:
    """Evaluate `model` at every node. Outputs that are not finite are an error.

    A model that only chains calls of its method `layer(i, x, block, ...)` runs layer by layer, on
    one chunk of the edges at a time. Any other needs the whole graph in memory.

    Args:
        embeddings: Also return the last layer's input. The model must have `layer`.
        normalize: First apply `normalize_rows` to the features.
        chunk: About how many edges a chunk has. A row counts as 16, and is never divided.
        on_note: Is told each note before the long work starts.
    """
    check_kernel(kernel)
    check_count("chunk", chunk)
    if embeddings and not _has_layer(model):
        raise _no_embeddings(model)
    _check_source(graph)
    try:
        layers, obstacle = _separable_layers(model, variables, _probe(graph, normalize), kernel)
        if layers:
            windows = windows_of(graph, chunk, kernel)
            plural = "s" * (len(windows) > 1)
            on_note(note := f"Inferred layer by layer, in {len(windows):,} chunk{plural} of rows.")
            features = partial(_features, graph, normalize)
            outputs, kept = run_layers(layers, variables, features, windows, embeddings)
        else:
            on_note(note := f"Evaluated the model on the whole graph at once, since {obstacle}.")
            graph = graph.graph() if isinstance(graph, Store) else graph
            graph = normalize_rows(graph) if normalize else graph
            outputs, kept = _run_whole(model, variables, graph, kernel, embeddings)
    except ScopeParamShapeError as error:
        raise NearhopError(
            f"the variables do not fit this graph ({str(error).partition(' (http')[0]}); "
            "give features of the widths that the model was trained on"
        ) from error
    _check_finite(outputs)
    return Inference(outputs, kept, (note,))


def _has_layer(model: nn.Module) -> bool:
    return callable(getattr(type(model), "layer", None))


def _no_embeddings(model: nn.Module) -> NearhopError:
    return NearhopError(
        f"embeddings are the last layer's input, and {type(model).__name__} calls no method "
        "`layer(i, x, block)`; give it one, or take its outputs instead"
    )


def _check_source(graph: Graph | Store) -> None:
    if not isinstance(graph, Graph | Store):
        raise NearhopError(
            f"cannot infer over a {type(graph).__name__}; "
            "give a Graph, or what nearhop.data.store.open_store returns"
        )
    if graph.x is None if isinstance(graph, Graph) else "x" not in graph:
        raise NearhopError("the graph has no node features; give a row for each node in x")
    if isinstance(graph, Graph):
        check_graph(graph)
    else:  # The large arrays are verified as they are read.
        graph.verify(*(name for name in graph.manifest.files if name not in _STREAMED))


def _separable_layers(
    model: nn.Module, variables: Any, probe: Graph, kernel: str
) -> tuple[list[LayerCall], str]:
    """The model's layers if they can run on windows, or else none, and why."""
    if not _has_layer(model):
        return [], "it has no method `layer`"
    batch = whole_graph(model, probe, kernel)
    if type(model).__module__ == models.__name__:  # These are tested, and a trial must compile.
        return layer_calls(model, variables, batch), ""
    try:
        if not (layers := layer_calls(model, variables, batch)):
            return [], "its `__call__` does more than pass each `layer`'s result to the next"
        windows = windows_of(probe, (_PROBE_EDGES + ROW_COST * _PROBE_NODES) // 3, kernel)
        found, _ = run_layers(layers, variables, lambda: probe.x, windows)
        expected = np.asarray(node_outputs(model, variables, probe, kernel=kernel))
    # A user's layer may fail in any way. If chunks are not the cause, the whole run will too.
    except Exception as error:
        cause = str(error).partition("\n")[0].partition(";")[0].rstrip(".")
        return [], f"its `layer` cannot run on a chunk of rows: {cause}"
    error_size, size = (np.linalg.norm(np.float64(a)) for a in (found - expected, expected))
    if error_size <= 1e-4 * size:
        return layers, ""
    return [], "its `layer` gave other results on chunks of a small trial graph"


def _probe(graph: Graph | Store, normalize: bool) -> Graph:
    """A small random graph with the first rows of this one's data."""

    def sample(name: str, rows: int) -> Any:
        if isinstance(graph, Graph):
            data = getattr(graph, name)
        else:
            data = graph.read(name, 0, rows) if name in graph else None
        return jax.tree.map(lambda a: np.resize(a[:rows], (rows, *a.shape[1:])), data)

    ends = np.random.default_rng(0).integers(_PROBE_NODES, size=(2, _PROBE_EDGES))
    probe = Graph(
        ends[0],
        ends[1],
        _PROBE_NODES,
        x=sample("x", _PROBE_NODES),
        edges=sample("edges", _PROBE_EDGES),
        weights=jax.tree.map(np.abs, sample("weights", _PROBE_EDGES)),
    )
    return normalize_rows(probe) if normalize else probe


def _features(graph: Graph | Store, normalize: bool) -> Any:
    if isinstance(graph, Graph):
        return (normalize_rows(graph) if normalize else graph).x

    def piece(start: int, stop: int) -> np.ndarray:
        rows = graph.read("x", start, stop)
        return _features(Graph(None, None, len(rows), x=rows), normalize)

    like = piece(0, 1)
    x = shared_array((graph.num_nodes, *like.shape[1:]), like.dtype)
    step = _PIECE_BYTES // max(like.nbytes, 1) + 1
    for start in range(0, len(x), step):
        x[start : start + step] = piece(start, start + step)
    return x


def _run_whole(
    model: nn.Module, variables: Any, graph: Graph, kernel: str, embeddings: bool
) -> tuple[np.ndarray, np.ndarray | None]:
    def forward(variables: Any, batch: Batch) -> Any:
        outputs, seen = watch_layers(model, variables, batch)
        if embeddings and not (seen and isinstance(seen[-1].x, jax.Array)):
            raise _no_embeddings(model)
        results = outputs, seen[-1].x if embeddings else None
        check_rows("the model's result", results, graph.num_nodes, "node")
        return results

    return jax.device_get(jax.jit(forward)(variables, whole_graph(model, graph, kernel)))


def _check_finite(outputs: np.ndarray) -> None:
    finite = np.isfinite(outputs)
    if not finite.all():
        bad = np.flatnonzero(~finite.reshape(len(outputs), -1).all(1))
        raise NearhopError(
            f"the model's output is NaN or infinite at node {bad[0]} ({len(bad):,} in all); "
            "scale the features and weights as those that it was trained on, or train again"
        )

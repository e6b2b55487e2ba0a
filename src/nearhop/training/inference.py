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
from nearhop.graph.typed import TypedGraph
from nearhop.graph.validation import check_count, check_graph, check_rows
from nearhop.kernels.sweep import check_kernel
from nearhop.training.batch import Batch, whole_graph
from nearhop.training.layer_calls import watch_layers
from nearhop.training.layerwise import run_layers
from nearhop.training.separable import has_layer, probe_of, separable_layers
from nearhop.training.tasks.posing import with_learnt_features
from nearhop.training.tasks.regression import in_units
from nearhop.training.windows import shared_array, windows_of

CHUNK = 2**22
_PIECE_BYTES = 2**23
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
    graph: Graph | TypedGraph | Store,
    *,
    embeddings: bool = False,
    normalize: bool = False,
    chunk: int = CHUNK,
    kernel: str = "auto",
    on_note: Callable[[str], None] = lambda note: None,
) -> Inference:
    """Evaluate `model` at every node. Outputs that are not finite are an error.

    A model that only chains calls of its method `layer(i, x, block, ...)` runs layer by layer, on
    one chunk of the edges at a time. Any other needs the whole graph in memory, and so
    does a typed graph, which gives a row for each node of its target type.

    Args:
        embeddings: Also return the last layer's input. The model must have `layer`.
        normalize: First apply `normalize_rows` to the features.
        chunk: About how many edges a chunk has. A row counts as 16, and is never divided.
        on_note: Is told each note before the long work starts.
    """
    check_kernel(kernel)
    check_count("chunk", chunk)
    if isinstance(graph, TypedGraph):
        return _typed(model, variables, graph, embeddings or normalize, kernel, on_note)
    model, graph = with_learnt_features(model, variables, graph)
    if embeddings and not has_layer(model):
        raise _no_embeddings(model)
    _check_source(graph)
    try:
        probe = normalize_rows(probe_of(graph)) if normalize else probe_of(graph)
        layers, obstacle = separable_layers(model, variables, probe, kernel)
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
    return Inference(in_units(outputs, variables), kept, (note,))


def _typed(
    model: nn.Module,
    variables: Any,
    graph: TypedGraph,
    more: bool,
    kernel: str,
    on_note: Callable[[str], None],
) -> Inference:
    from nearhop.training.typed import typed_outputs

    if more:
        raise NearhopError(
            "a typed graph has no embeddings, and its features cannot be normalised; ask for "
            "its outputs alone"
        )
    on_note(note := f"Evaluated the model on the whole graph at once, for each {graph.target}.")
    _check_finite(outputs := typed_outputs(model, variables, graph, kernel=kernel))
    return Inference(in_units(outputs, variables), None, (note,))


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

"""Whether a model can run one layer at a time, on part of the rows at a time."""

from typing import Any

import flax.linen as nn
import jax
import numpy as np

from nearhop.data.store import Store
from nearhop.graph.graph import Graph
from nearhop.nn import models
from nearhop.nn.embedded import bare
from nearhop.training.batch import node_outputs, whole_graph
from nearhop.training.layer_calls import LayerCall, layer_calls
from nearhop.training.layerwise import run_layers
from nearhop.training.windows import ROW_COST, windows_of

_PROBE_NODES, _PROBE_EDGES = 23, 67


def has_layer(model: nn.Module) -> bool:
    return callable(getattr(type(model), "layer", None))


def separable_layers(
    model: nn.Module, variables: Any, probe: Graph, kernel: str
) -> tuple[list[LayerCall], str]:
    """The model's layers if they can run on windows, or else none, and why."""
    if not has_layer(model):
        return [], "it has no method `layer`"
    batch = whole_graph(model, probe, kernel)
    if type(bare(model)).__module__ == models.__name__:  # Tested, and a trial must compile.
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


def probe_of(graph: Graph | Store) -> Graph:
    """A small random graph with the first rows of this one's data."""

    def sample(name: str, rows: int) -> Any:
        if isinstance(graph, Graph):
            data = getattr(graph, name)
        else:
            data = graph.read(name, 0, rows) if name in graph else None
        return jax.tree.map(lambda a: np.resize(a[:rows], (rows, *a.shape[1:])), data)

    ends = np.random.default_rng(0).integers(_PROBE_NODES, size=(2, _PROBE_EDGES))
    return Graph(
        ends[0],
        ends[1],
        _PROBE_NODES,
        x=sample("x", _PROBE_NODES),
        edges=sample("edges", _PROBE_EDGES),
        weights=jax.tree.map(np.abs, sample("weights", _PROBE_EDGES)),
    )

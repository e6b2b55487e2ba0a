"""Run a model one layer at a time, and each layer one window at a time."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any

import jax
import numpy as np

from nearhop.data.store.reading import placed
from nearhop.graph.validation import check_rows
from nearhop.training.hoist import hoist
from nearhop.training.layer_calls import LayerCall
from nearhop.training.windows import Chunk, Frame, Windows, shared_array


def run_layers(
    layers: Sequence[LayerCall],
    variables: Any,
    features: Callable[[], Any],
    windows: Windows,
    embeddings: bool = False,
) -> tuple[np.ndarray, np.ndarray | None]:
    """The last layer's result and, if asked for, its input, each with a row for each node id.

    `features()` has a row for each of the windows' senders. It is a function so that nothing else
    refers to its result, which can then be freed.
    """
    x, kept = features(), None
    for i, layer in enumerate(layers, 1):
        ids = windows.node_ids if i == len(layers) else None
        if embeddings and i == len(layers):
            kept = np.asarray(x) if ids is None else placed(x, ids)
        pieces = _pieces(layer, variables, x, windows)
        del x
        x = _joined(pieces, int(windows.bounds[-1]), ids)
    return x, kept


def _pieces(
    layer: LayerCall, variables: Any, x: Any, windows: Windows
) -> Iterator[tuple[slice, np.ndarray]]:
    """Ranges of rows, with the layer's result for each."""

    def apply(constants: tuple[Any, Any, Frame], chunk: Chunk) -> jax.Array:
        variables, x, frame = constants
        block = windows.block(frame, chunk)
        result = layer(variables, x, block, chunk.edges)
        check_rows("a layer's result", result, block.num_receivers, "receiver")
        return result

    chunks = iter(windows)
    rows, live, chunk = next(chunks)
    # The work on all the senders is done here, once. If that is all that reads `x`, it is freed.
    hoisted = hoist(apply, (variables, x, windows.frame), chunk)
    values, run = jax.block_until_ready(hoisted.values), jax.jit(hoisted.rest)
    del x
    result = run(values, chunk)
    # JAX returns before it has computed, so each chunk is read while the one before it runs.
    for next_rows, next_live, chunk in chunks:
        following = run(values, chunk)
        yield rows, np.asarray(result)[live]
        rows, live, result = next_rows, next_live, following
    yield rows, np.asarray(result)[live]


def _joined(
    pieces: Iterator[tuple[slice, np.ndarray]], nodes: int, ids: np.ndarray | None
) -> np.ndarray:
    first = next(pieces)
    whole = shared_array((nodes, *first[1].shape[1:]), first[1].dtype)
    for rows, piece in chain([first], pieces):
        whole[rows if ids is None else ids[rows]] = piece
    return whole

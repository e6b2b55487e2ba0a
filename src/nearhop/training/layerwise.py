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
        pieces = WindowedLayer(layer, windows).pieces(variables, x)
        del x
        x = joined(pieces, int(windows.bounds[-1]), ids)
    return x, kept


class WindowedLayer:
    """A layer on each of the windows. It is compiled when it first runs."""

    def __init__(self, layer: LayerCall, windows: Windows) -> None:
        self._layer, self._windows = layer, windows
        self._compiled: tuple[Callable[..., Any], Callable[..., Any]] | None = None

    def pieces(self, variables: Any, x: Any) -> Iterator[tuple[slice, np.ndarray]]:
        """Ranges of rows, with the layer's result for each."""
        chunks = iter(self._windows)
        rows, live, chunk = next(chunks)
        # The work on all the senders is done here, once. If nothing else reads `x`, it is freed.
        values, run = self._hoisted((variables, x, self._windows.frame), chunk)
        del x
        result = run(jax.block_until_ready(values), chunk)
        # JAX returns before it has computed, so each chunk is read while the one before it runs.
        for next_rows, next_live, chunk in chunks:
            following = run(values, chunk)
            yield rows, np.asarray(result)[live]
            rows, live, result = next_rows, next_live, following
        yield rows, np.asarray(result)[live]

    def _hoisted(self, constants: Any, chunk: Chunk) -> tuple[Any, Callable[..., Any]]:
        if self._compiled is not None:
            return self._compiled[0](constants), self._compiled[1]
        hoisted = hoist(self._apply, constants, chunk)
        self._compiled = hoisted.again, jax.jit(hoisted.rest)
        return hoisted.values, self._compiled[1]

    def _apply(self, constants: tuple[Any, Any, Frame], chunk: Chunk) -> jax.Array:
        variables, x, frame = constants
        block = self._windows.block(frame, chunk)
        result = self._layer(variables, x, block, chunk.edges)
        check_rows("a layer's result", result, block.num_receivers, "receiver")
        return result


def joined(
    pieces: Iterator[tuple[slice, np.ndarray]], nodes: int, ids: np.ndarray | None = None
) -> np.ndarray:
    """The pieces as one array, in which row i goes to `ids[i]`."""
    first = next(pieces)
    whole = shared_array((nodes, *first[1].shape[1:]), first[1].dtype)
    for rows, piece in chain([first], pieces):
        whole[rows if ids is None else ids[rows]] = piece
    return whole

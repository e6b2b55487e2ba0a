"""Exact evaluation beside sampled training: every neighbour counts, and no node that cannot."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import pairwise
from typing import Any

import jax
import numpy as np

from nearhop.cache.feeds import gathered
from nearhop.cache.memory import device_memory
from nearhop.data.store import EdgeRange
from nearhop.data.store.reading import placed
from nearhop.sampling.blocks import Features, inputs_of
from nearhop.sampling.capacity import holding, usual_capacity
from nearhop.sampling.padding import Padded, pad
from nearhop.sampling.prefetch import prefetched
from nearhop.sampling.sampler import Sample
from nearhop.sampling.source import Source
from nearhop.training.batch import Batch, apply_model
from nearhop.training.layer_calls import LayerCall
from nearhop.training.layerwise import WindowedLayer, joined
from nearhop.training.setup import Setup
from nearhop.training.task import Scores
from nearhop.training.windows import chunk_bounds, windows_over

_WINDOW = 2**21
_LEAST_ROW_BYTES = 2**10
"""What a layer makes of a row may be wider than the row."""
_MOST_CHUNK_BYTES = 2**28
_TRIALS = 4

_Stage = Callable[[Any, np.ndarray], Iterator[tuple[slice, np.ndarray]]]
"""(variables, the last stage's result) -> ranges of rows, with this one's result for each."""


class HeldOut:
    """Variables -> the task's scores. It compiles at its first call, and never again.

    Nodes are numbered by hops from the held-out ones, so each layer works on a shorter prefix. The
    results of a layer wait on the host. Without `layers`, the model runs whole, on `hops` blocks.
    """

    def __init__(
        self, setup: Setup, source: Source, layers: Sequence[LayerCall], hops: int, on_disk: bool
    ) -> None:
        self._setup, self._source, self._layers, self._on_disk = setup, source, layers, on_disk
        self._hops = len(layers) or hops
        targets = source.row_of[setup.task.held_out]
        self._rows, self._counts = _by_hops(source, targets, self._hops)
        self._place = placed(np.arange(len(self._rows), dtype=np.int32), self._rows)
        self._targets = self._place[targets]
        self._stages: dict[int, _Stage] = {}
        task = setup.task
        self._predict = jax.jit(lambda outputs, rows: task.predict(task.read(outputs, rows)))

    def __call__(self, variables: Any) -> Scores:
        if not len(self._targets):
            return Scores(None, None)
        # A pool's variables are on all its devices, and this runs on one.
        x, variables = self._source.x, jax.device_put(jax.device_get(variables))
        with self._setup.products():
            for i in range(max(len(self._layers), 1)):
                if i not in self._stages:
                    self._stages[i] = self._stage(i, max(x[:1].nbytes, _LEAST_ROW_BYTES))
                pieces = self._stages[i](variables, x)
                del x
                with closing(pieces):  # type: ignore[type-var]
                    x = joined(pieces, self._receivers(i))
            return self._setup.task.score(np.asarray(self._predict(x, self._targets)))

    def _receivers(self, i: int) -> int:
        return self._counts[self._hops - 1 - i if self._layers else 0]

    def _stage(self, i: int, row_bytes: int) -> _Stage:
        """All of a layer's input goes to the device if it fits, and else what each chunk reads."""
        rows, memory = self._rows[: self._receivers(i)], device_memory().total
        if not self._layers:
            return self._in_chunks(self._whole_model, rows, [0, len(rows)], self._hops, True)
        every = self._source.topology.offsets
        offsets = np.append(0, np.cumsum(every[rows + 1] - every[rows], dtype=np.int64))
        senders = self._rows[: self._counts[self._hops - i]]
        if len(senders) * row_bytes <= memory // 4 and (i or not self._on_disk):
            return self._in_windows(i, offsets, senders)
        size = min(memory // 32, _MOST_CHUNK_BYTES) // row_bytes + 1
        bounds = chunk_bounds(offsets + np.arange(len(offsets)), size).tolist()
        return self._in_chunks(partial(_one_layer, self._layers[i]), rows, bounds, 1, i == 0)

    def _whole_model(self, variables: Any, batch: Batch) -> jax.Array:
        return apply_model(self._setup.model, variables, batch, train=False)[0]

    def _in_windows(self, i: int, offsets: np.ndarray, senders: np.ndarray) -> _Stage:
        source = self._source

        def read(start: int, stop: int) -> EdgeRange:
            offsets, slots = source.sampler.draw(senders[start:stop])
            ends = self._place.take(source.topology.senders.take(slots, mode="clip"), mode="clip")
            return EdgeRange(0, offsets, ends, *source.data_of(slots))

        facts = jax.tree.map(lambda fact: fact[senders], source.facts)
        windows = windows_over(offsets, facts, read, _WINDOW, self._setup.kernel)
        pieces = WindowedLayer(self._layers[i], windows).pieces
        return pieces if i else lambda variables, x: pieces(variables, gathered(x, senders, 1))

    def _in_chunks(
        self, apply: Callable[..., Any], rows: np.ndarray, bounds: list[int], hops: int, first: bool
    ) -> _Stage:
        source, chunks = self._source, [slice(*ends) for ends in pairwise(bounds)]

        def sample(chunk: slice) -> Sample:
            return source.sampler(rows[chunk], [-1] * hops)

        trials = chunks[:: -(-len(chunks) // _TRIALS)]
        usual = usual_capacity(map(sample, trials), source.topology)

        @jax.jit
        def run(variables: Any, x: jax.Array, padded: Padded, facts: Any) -> jax.Array:
            inputs = inputs_of(padded, Features(x, None), facts, self._setup.kernel)
            return apply(variables, Batch(*inputs, padded.edges))

        def pieces(variables: Any, x: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
            def load(chunk: slice) -> tuple[slice, np.ndarray, Padded]:
                found = sample(chunk)
                padded = pad(found, holding([found], usual, source.topology), source, False)
                nodes = padded.nodes if first else self._place[padded.nodes]
                return chunk, gathered(x, nodes, source.readers if first else 1), padded

            facts = jax.device_put(source.facts)
            with closing(prefetched(load, chunks, 1)) as loaded:
                for chunk, *inputs in loaded:
                    result = np.asarray(run(variables, *inputs, facts))
                    yield chunk, result[: chunk.stop - chunk.start]

        return pieces


def _one_layer(layer: LayerCall, variables: Any, batch: Batch) -> jax.Array:
    return layer(variables, batch.x, batch.blocks[0], batch.edges)


def _by_hops(source: Source, targets: np.ndarray, hops: int) -> tuple[np.ndarray, list[int]]:
    """All rows, nearest to `targets` first, and how many lie within 0, 1, ..., `hops` hops."""
    distance = np.full(source.topology.num_nodes, hops + 1, np.int16)
    distance[targets] = 0
    for hop in range(hops):
        distance[(source.sampler.spread(distance == hop) > 0) & (distance > hop)] = hop + 1
    counts = np.bincount(distance, minlength=hops + 1).cumsum().tolist()
    return np.argsort(distance, kind="stable").astype(np.int32), counts

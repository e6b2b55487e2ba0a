"""Training RGCN on sampled neighbourhoods. A node draws from each of its relations apart."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.profiler import TraceAnnotation
from scipy import sparse

from nearhop.sampling import Neighbors, Sampler, topology
from nearhop.sampling.prefetch import THREADS, prefetched
from nearhop.training.batch import Batch
from nearhop.training.loop import Trainer
from nearhop.training.minibatches import rest_of_epoch
from nearhop.training.sampled_step import SampledStep
from nearhop.training.setup import Setup
from nearhop.training.step import State, predict_step
from nearhop.training.typed.placement import Placement
from nearhop.training.typed.relations import Relations

_TRIALS, _SPARE, _TILE = 4, 1.15, 32


class _Step(SampledStep):
    """Its batches arrive whole, with their blocks and features."""

    def _batch(self, facts: Any, batch: Any, features: Any) -> Batch:
        return batch


class Samples:
    """The batch of each step. It depends only on the seed and the step, its padding included."""

    def __init__(self, setup: Setup, source: Relations, settings: Neighbors) -> None:
        self._setup, self._source = setup, source
        self.fanout = settings.fanout_for(setup.model.hops)
        self.size = min(settings.batch, examples := len(setup.task.train))
        self.steps = -(-examples // self.size)
        # The sampler's receivers are the (relation, receiver) pairs.
        pairs, nodes = np.arange(len(source.receivers)), source.nodes.count
        self._sampler = Sampler(topology(source.senders, source.pairs, max(nodes, len(pairs))))
        self._pairs_of = sparse.csr_array(
            (pairs + 1, (source.receivers, pairs)), (nodes, len(pairs))
        )
        trials = [self._sizes(next(self.jobs(epoch * self.steps))) for epoch in range(_TRIALS)]
        self._usual = np.ceil(_SPARE * np.max(trials, 0) + 1).astype(int).tolist()

    def jobs(self, step: int) -> Iterator[tuple[int, np.ndarray]]:
        return rest_of_epoch(len(self._setup.task.train), self.size, self._setup.seed, step)

    def __call__(self, job: tuple[int, np.ndarray]) -> Batch:
        # Every batch asks for its capacities in the same order.
        usual = iter(self._usual)

        def room(count: int) -> int:
            capacity = next(usual)
            return capacity * 2 ** int(max(count - 1, 0) // capacity).bit_length()

        with TraceAnnotation("subgraph_build"):
            return self._batch(*job, room)

    def _sizes(self, job: tuple[int, np.ndarray]) -> list[int]:
        sizes = []

        def room(count: int) -> int:
            sizes.append(count)
            return count

        self._batch(*job, room)
        return sizes

    def _batch(self, step: int, examples: np.ndarray, room: Callable[[int], int]) -> Batch:
        setup, padded = self._setup, np.resize(examples, self.size)

        def choose(nodes: np.ndarray, hop: int) -> np.ndarray:
            key = setup.seed, step, hop
            sample = self._sampler(self._pairs_of[nodes].indices, [self.fanout[hop]], key)
            return sample.hops[0].edge_ids

        seeds = setup.task.train[padded]
        hops = self._source.near(seeds, len(self.fanout), choose)
        batch = self._source.batch(hops, seeds, Placement(setup.kernel, room=room, tile=_TILE))
        live = np.arange(self.size) < len(examples)
        return replace(batch, labels=setup.task.train_labels[padded], live=live)


def sampled_relations(
    setup: Setup, source: Relations, settings: Neighbors
) -> tuple[Trainer, State]:
    """An epoch is a step for each batch. Evaluation is exact, on all that reaches its nodes."""
    model, task, samples = setup.model, setup.task, Samples(setup, source, settings)
    step: Any = _Step(setup, None)
    first = samples(next(samples.jobs(0)))
    state = step.initial_state(first, None)
    near = source.near(task.held_out, model.hops)
    held_out = jax.device_put(source.batch(near, task.held_out, Placement(setup.kernel)))
    predict = jax.jit(partial(predict_step, model, task))

    def epoch(state: State) -> tuple[State, Any]:
        losses, counts = [], []
        with closing(prefetched(samples, samples.jobs(int(state.step)), THREADS)) as batches:
            for batch in batches:
                with TraceAnnotation("transfer"):
                    placed = jax.device_put(batch)
                state, loss = step(placed, None, state)
                losses.append(float(loss))
                counts.append(batch.live.sum())
        return state, np.average(losses, weights=counts)

    def evaluate(variables: Any) -> Any:
        with setup.products():
            return task.score(np.asarray(predict(held_out, variables)))

    step.compiled(first, None, state)
    note = (
        f"Sampled {samples.steps:,} batch{'es' * (samples.steps > 1)} an epoch, with fan-out "
        f"{','.join(map(str, samples.fanout))} for each relation."
    )
    prune = "none" if setup.prune == "auto" else setup.prune
    measured = {"steps_per_epoch": samples.steps}
    return Trainer(epoch, evaluate, step.kernels, prune, {}, (note,), measured.copy), state

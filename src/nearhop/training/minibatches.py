"""The batches of sampled training. Each depends only on the seed and on its step."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from nearhop.sampling.capacity import Capacity, holding, usual_capacity
from nearhop.sampling.padding import Padded, pad
from nearhop.sampling.sampler import Sample
from nearhop.sampling.source import Source
from nearhop.training.task import Task

_TRIALS = 16
_WORTH_A_PROGRAM = 2**15
"""Rows of padding that a size of its own must spare the short batch, for one more compilation."""
_ORDER, _TRIAL = 1, 2  # streams of one seed


class Minibatch(NamedTuple):
    """One device's share of a step. `Batch` describes the last three."""

    sample: Padded
    rows: Any
    labels: Any
    live: Any


def rest_of_epoch(
    examples: int, batch: int, seed: int, step: int
) -> Iterator[tuple[int, np.ndarray]]:
    """Each step from this one, counted from 0, to the end of its epoch, with its examples."""
    steps = -(-examples // batch)
    epoch, done = divmod(step, steps)
    order = np.random.default_rng([seed, _ORDER, epoch]).permutation(examples)
    for i in range(done, steps):
        yield epoch * steps + i, order[i * batch : (i + 1) * batch]


class Minibatches:
    """An epoch is the task's training examples in a new order, `batch` at a time.

    Attributes:
        steps: In an epoch. The last may be short.
        capacities: The usual size of a device's sample, by the number of examples in the step.
    """

    def __init__(
        self,
        source: Source,
        task: Task,
        fanout: tuple[int, ...],
        batch: int,
        seed: int,
        shares: int = 1,
        owners: np.ndarray | None = None,
    ) -> None:
        """`owners` has the device of each row, to which its examples go as far as shares allow."""
        self._source, self._fanout, self._seed, self._shares = source, fanout, seed, shares
        self._owners = owners
        self._train, self._labels = np.asarray(task.train), np.asarray(task.train_labels)
        self._draw = task.draw and jax.jit(task.draw)
        self.batch = min(batch, len(self._train))
        self.steps = -(-len(self._train) // self.batch)
        self._width = -(-self.batch // shares)
        usual = self._usual(self.batch)
        self.capacities = {self.batch: usual}
        if (short := len(self._train) % self.batch) and usual.nodes[-1] > _WORTH_A_PROGRAM:
            smaller = self._usual(short)
            if sum(usual.nodes) - sum(smaller.nodes) > _WORTH_A_PROGRAM:
                self.capacities[short] = smaller

    def rest_of_epoch(self, step: int) -> Iterator[tuple[int, np.ndarray]]:
        return rest_of_epoch(len(self._train), self.batch, self._seed, step)

    def __call__(self, step: int, examples: np.ndarray) -> list[Minibatch]:
        """The share of each device. All have one shape."""
        chosen, live = self._shared(examples)
        samples = [self._sample(step, share) for share in chosen]
        usual = self.capacities.get(len(examples), self.capacities[self.batch])
        capacity = holding(samples, usual, self._source.topology)
        return [
            Minibatch(pad(sample, capacity, self._source), sample.seeds, self._labels[share], real)
            for sample, share, real in zip(samples, chosen, live, strict=True)
        ]

    def like(self, capacity: Capacity) -> Minibatch:
        """A share with the shapes of those that are padded to `capacity`."""
        share = np.zeros(self._width, np.int32)
        seeds = np.zeros_like(self._train[share])
        sample = self._source.sampler(seeds, [0] * len(self._fanout))
        padded = pad(sample, capacity, self._source)
        return Minibatch(padded, sample.seeds, self._labels[share], share > 0)

    def _shared(self, examples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A row of examples for each device, padded with repeats, and which of them count."""
        if self._owners is not None:
            nodes = self._train[examples].reshape(len(examples), -1)[:, 0]
            examples = examples[np.argsort(self._owners[self._source.row_of[nodes]], kind="stable")]
        bounds = np.arange(self._shares + 1)[:, None] * len(examples) // self._shares
        dealt = bounds[:-1] + np.arange(self._width)
        live = dealt < bounds[1:]
        return examples[np.where(live, dealt, bounds[:-1])].astype(np.int32), live

    def _sample(self, step: int, examples: np.ndarray) -> Sample:
        nodes = self._train[examples]
        if self._draw:
            nodes = np.asarray(self._draw(nodes, examples, np.uint32(self._seed), np.uint32(step)))
        return self._source.sampler(self._source.row_of[nodes], self._fanout, (self._seed, step))

    def _usual(self, size: int) -> Capacity:
        rng = np.random.default_rng([self._seed, _TRIAL])
        draws = (rng.choice(len(self._train), size, replace=False) for _ in range(_TRIALS))
        shares = (self._shared(draw)[0][i % self._shares] for i, draw in enumerate(draws))
        trials = (self._sample(i, share) for i, share in enumerate(shares))
        return usual_capacity(trials, self._source.topology)

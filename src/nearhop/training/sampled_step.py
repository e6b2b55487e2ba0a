"""The training step on a sampled batch, compiled once for each size of batch."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from nearhop.kernels.senders import Senders
from nearhop.kernels.sweep import backends_used
from nearhop.sampling.blocks import Features, inputs_of
from nearhop.training.batch import Batch
from nearhop.training.minibatches import Minibatch
from nearhop.training.setup import Setup
from nearhop.training.step import State, initial_state, train_step


class SampledStep:
    """`(minibatch, features, state) -> (state, loss)` on one device. It consumes the state.

    Attributes:
        jaxpr: Its equations, once it has been compiled.
    """

    def __init__(self, setup: Setup, facts: Senders | None) -> None:
        self._setup, self._facts = setup, self._everywhere(facts)
        self._programs: dict[Any, jax.stages.Compiled] = {}

    def __call__(self, batch: Minibatch, features: Features, state: State) -> tuple[State, Any]:
        return self.compiled(batch, features, state)(self._facts, batch, features, state)

    def placed(self, shares: Sequence[Minibatch]) -> Minibatch:
        """The devices' shares of a step, on their devices."""
        return jax.device_put(shares[0])

    def initial_state(self, share: Minibatch, features: Features) -> State:
        """From one device's share of a step. Only the shapes of `features` matter."""
        setup = self._setup

        def start(facts: Senders, share: Minibatch, seed: jax.Array) -> State:
            zeros = jax.tree.map(lambda like: jnp.zeros(like.shape, like.dtype), features)
            batch = self._batch(facts, share, zeros)
            return initial_state(setup.model, setup.task, setup.optimizer, batch, seed)

        return self._everywhere(jax.jit(start)(self._facts, share, np.uint32(setup.seed)))

    def traced(self, batch: Minibatch, features: Features, state: State) -> jax.stages.Traced:
        with self._setup.products():
            return jax.jit(self._step, donate_argnums=3).trace(self._facts, batch, features, state)

    def compiled(self, batch: Minibatch, features: Features, state: State) -> jax.stages.Compiled:
        shapes = tuple(leaf.shape for leaf in jax.tree.leaves((batch, features)))
        if shapes not in self._programs:
            traced = self.traced(batch, features, state)
            self._programs[shapes] = traced.lower().compile()
            self.jaxpr = traced.jaxpr
        return self._programs[shapes]

    @property
    def kernels(self) -> frozenset[str]:
        return frozenset(backends_used(self.jaxpr, jax.default_backend()))

    def device_bytes(self) -> int:
        """The most that a step holds on a device, with its features, as the compiler plans it."""
        plans: Any = (program.memory_analysis() for program in self._programs.values())
        return max(plan.argument_size_in_bytes + plan.temp_size_in_bytes for plan in plans)

    def _everywhere(self, tree: Any) -> Any:
        return jax.device_put(tree)

    def _batch(self, facts: Senders, batch: Minibatch, features: Features) -> Batch:
        inputs = inputs_of(batch.sample, features, facts, self._setup.kernel)
        return Batch(*inputs, batch.sample.edges, batch.rows, batch.labels, batch.live)

    def _step(self, facts: Senders, batch: Minibatch, features: Features, state: State) -> Any:
        model, task, optimizer = self._setup.model, self._setup.task, self._setup.optimizer
        return train_step(model, task, optimizer, self._batch(facts, batch, features), state)

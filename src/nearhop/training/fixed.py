"""Training on a batch that is the same at every step, as the whole graph is."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import numpy as np
import optax

from nearhop.kernels.sweep import backends_used
from nearhop.training.batch import Batch, with_constant_features
from nearhop.training.hoist import hoist
from nearhop.training.loop import Trainer
from nearhop.training.step import State, initial_state, predict_step, train_step
from nearhop.training.task import NodeClassification


def fixed_batch_trainer(
    model: nn.Module,
    task: NodeClassification,
    optimizer: optax.GradientTransformation,
    training: Batch,
    evaluation: Batch,
    seed: int,
) -> tuple[Trainer, State]:
    """Compile an epoch of one step on `training`, and evaluation at `task.held_out`.

    Whatever depends only on a batch, such as the aggregate of the input features, is done here.
    """

    def step(batch: Batch, state: State) -> tuple[State, jax.Array]:
        return train_step(model, task, optimizer, with_constant_features(batch), state)

    def predict(batch: Batch, variables: Any) -> jax.Array:
        return predict_step(model, task, with_constant_features(batch), variables)

    # XLA compiles each program in the background, while this thread traces the next.
    with ThreadPoolExecutor() as pool:
        start = jax.jit(partial(initial_state, model, task, optimizer))
        traced = start.trace(training, np.uint32(seed))
        shapes = traced.out_info
        starter = pool.submit(traced.lower().compile)
        stepping = hoist(step, training, shapes)
        lowered = jax.jit(stepping.rest, donate_argnums=1).lower(stepping.values, shapes)
        stepper = pool.submit(lowered.compile)
        predicting = hoist(predict, evaluation, shapes.variables, share=stepping.values)
        run_predict = jax.jit(predicting.rest).lower(predicting.values, shapes.variables).compile()
    state, run_step = starter.result()(training, np.uint32(seed)), stepper.result()

    def evaluate(variables: Any) -> tuple[float | None, float | None]:
        return task.score(np.asarray(run_predict(predicting.values, variables)))

    platform = state.step.devices().pop().platform
    kernels = backends_used(stepping.jaxpr, platform) | backends_used(predicting.jaxpr, platform)
    return Trainer(partial(run_step, stepping.values), evaluate, frozenset(kernels)), state

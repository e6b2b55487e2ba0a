"""Training on a batch that is the same at every step, as the whole graph is."""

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
from nearhop.training.pruned import Batches
from nearhop.training.step import State, predict_step, train_step
from nearhop.training.task import NodeClassification


def fixed_batch_trainer(
    model: nn.Module,
    task: NodeClassification,
    optimizer: optax.GradientTransformation,
    batches: Batches,
    state: State,
) -> Trainer:
    """Compile an epoch of one step on `batches.training`, and evaluation at `task.held_out`.

    Whatever depends only on a batch, such as the aggregate of the input features, is done here.
    """

    def step(batch: Batch, state: State) -> tuple[State, jax.Array]:
        batch = with_constant_features(batches.in_step(batch, state.step))
        return train_step(model, task, optimizer, batch, state)

    def predict(batch: Batch, variables: Any) -> jax.Array:
        return predict_step(model, task, with_constant_features(batch), variables)

    stepping = hoist(step, batches.training, state)
    predicting = hoist(predict, batches.evaluation, state.variables, share=stepping.values)
    run_step = jax.jit(stepping.rest, donate_argnums=1).lower(stepping.values, state).compile()
    run_predict = jax.jit(predicting.rest).lower(predicting.values, state.variables).compile()

    def evaluate(variables: Any) -> tuple[float | None, float | None]:
        return task.score(np.asarray(run_predict(predicting.values, variables)))

    platform = state.step.devices().pop().platform
    kernels = backends_used(stepping.jaxpr, platform) | backends_used(predicting.jaxpr, platform)
    return Trainer(partial(run_step, stepping.values), evaluate, frozenset(kernels))

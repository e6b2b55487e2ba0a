"""Training on a batch that is the same at every step, as the whole graph is."""

from functools import partial
from typing import Any

import jax
import numpy as np

from nearhop.graph.graph import Graph
from nearhop.kernels.sweep import backends_used
from nearhop.training.batch import Batch, whole_graph, with_constant_features
from nearhop.training.hoist import hoist
from nearhop.training.loop import Trainer
from nearhop.training.pruned import Batches, pruned
from nearhop.training.setup import Setup
from nearhop.training.step import State, initial_state, predict_step, train_step
from nearhop.training.task import Scores


def whole_graph_training(setup: Setup, graph: Graph) -> tuple[Trainer, State]:
    """An epoch is one step on all of `graph`, pruned, on one device."""
    model, task = setup.model, setup.task
    whole = whole_graph(model, graph, setup.kernel)
    start = partial(initial_state, model, task, setup.optimizer)
    state = jax.jit(start)(whole, np.uint32(setup.seed))
    batches = pruned(model, whole, task, state, setup.prune, setup.paths)
    return fixed_batch_trainer(setup, batches, state), state


def fixed_batch_trainer(setup: Setup, batches: Batches, state: State) -> Trainer:
    """Compile an epoch of one step on `batches.training`, and evaluation at `task.held_out`.

    Whatever depends only on a batch, such as the aggregate of the input features, is done here.
    """
    model, task = setup.model, setup.task

    def step(batch: Batch, state: State) -> tuple[State, jax.Array]:
        batch = with_constant_features(batches.in_step(batch, state))
        return train_step(model, task, setup.optimizer, batch, state)

    def predict(batch: Batch, variables: Any) -> jax.Array:
        return predict_step(model, task, with_constant_features(batch), variables)

    stepping = hoist(step, batches.training, state)
    predicting = hoist(predict, batches.evaluation, state.variables, share=stepping.values)
    run_step = jax.jit(stepping.rest, donate_argnums=1).lower(stepping.values, state).compile()
    run_predict = jax.jit(predicting.rest).lower(predicting.values, state.variables).compile()

    def evaluate(variables: Any) -> Scores:
        return task.score(np.asarray(run_predict(predicting.values, variables)))

    platform = state.step.devices().pop().platform
    kernels = backends_used(stepping.jaxpr, platform) | backends_used(predicting.jaxpr, platform)
    return Trainer(
        partial(run_step, stepping.values),
        evaluate,
        frozenset(kernels),
        batches.mode,
        batches.kept,
        batches.notes,
        programs=lambda: (run_step, run_predict),
    )

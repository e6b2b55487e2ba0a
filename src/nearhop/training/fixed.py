"""Training on a batch that is the same at every step, as the whole graph is."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from nearhop.graph.graph import Graph
from nearhop.kernels.sweep import backends_used
from nearhop.pool.traffic import traffic
from nearhop.training.batch import Batch, whole_graph, with_constant_features
from nearhop.training.hoist import Hoisted, hoist
from nearhop.training.loop import Trainer
from nearhop.training.pruned import Batches, pruned
from nearhop.training.setup import Setup
from nearhop.training.step import State, initial_state, predict_step, train_step
from nearhop.training.task import Scores


def whole_graph_training(setup: Setup, graph: Graph) -> tuple[Trainer, State]:
    """An epoch is one step on all of `graph`, pruned, on one device."""
    whole = whole_graph(setup.model, graph, setup.kernel)
    start = first_states(setup, whole)
    state = start(setup.seed)
    batches = pruned(setup.model, whole, setup.task, state, setup.prune, setup.paths)
    del whole  # what pruning left out is freed
    return replace(fixed_batch_trainer(setup, batches, state), restart=start), state


def first_states(setup: Setup, batch: Batch, mesh: Mesh | None = None) -> Callable[[int], State]:
    """Seed -> the state before the first step. `batch` is pooled, if there is a `mesh`."""
    start = partial(initial_state, setup.model, setup.task, setup.optimizer)
    # Hoisted, so that it holds only what the state depends on, and not the features.
    starting = hoist(start, batch, np.uint32(0), mesh=mesh)
    run = partial(jax.jit(starting.rest), starting.values)
    return lambda seed: run(np.uint32(seed))


def fixed_step(
    setup: Setup, in_step: Callable[[Batch, State], Batch], batch: Batch, state: State
) -> tuple[State, jax.Array]:
    batch = with_constant_features(in_step(batch, state))
    return train_step(setup.model, setup.task, setup.optimizer, batch, state)


def fixed_batch_trainer(
    setup: Setup, batches: Batches, state: State, mesh: Mesh | None = None
) -> Trainer:
    """Compile an epoch of one step on `batches.training`, and evaluation at `task.held_out`.

    Whatever depends only on a batch, such as the aggregate of the input features, is done here,
    and on a `mesh` is sent between devices here.
    """

    def predict(batch: Batch, variables: Any) -> jax.Array:
        return predict_step(setup.model, setup.task, with_constant_features(batch), variables)

    step, task = partial(fixed_step, setup, batches.in_step), setup.task
    stepping = hoist(step, batches.training, state, mesh=mesh)
    predicting = hoist(
        predict, batches.evaluation, state.variables, share=stepping.values, mesh=mesh
    )
    run_step = jax.jit(stepping.rest, donate_argnums=1).lower(stepping.values, state).compile()
    run_predict = jax.jit(predicting.rest).lower(predicting.values, state.variables).compile()

    collect, values = batches.collect, predicting.values

    def evaluate(variables: Any) -> Scores:
        return task.score(collect(run_predict(values, variables)))

    platform = next(iter(state.step.devices())).platform
    kernels = backends_used(stepping.jaxpr, platform) | backends_used(predicting.jaxpr, platform)
    measured = {} if mesh is None else _on_pool(stepping, mesh.size, run_step, run_predict)
    return Trainer(
        partial(run_step, stepping.values),
        evaluate,
        frozenset(kernels),
        batches.mode,
        batches.kept,
        batches.notes,
        measured.copy,
    )


def _on_pool(stepping: Hoisted, devices: int, *programs: jax.stages.Compiled) -> dict[str, Any]:
    sent = traffic(stepping.late, devices)
    needs: list[Any] = [program.memory_analysis() for program in programs]
    memory = max(need.argument_size_in_bytes + need.temp_size_in_bytes for need in needs)
    return {
        "devices": devices,
        "exchanged_bytes_per_epoch": sent["exchanged"],
        "allreduce_bytes_per_epoch": sent["allreduce"],
        "memory_per_device_mb": memory / 2**20,
    }

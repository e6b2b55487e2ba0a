"""The training state, and the pure functions that make it, advance it and evaluate it."""

from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree

from nearhop.errors import NearhopError
from nearhop.nn.hashing import hashed_key
from nearhop.training.batch import Batch, apply_model
from nearhop.training.task import Task


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class State:
    """All that one step hands to the next. `collections` are Flax's, apart from "params"."""

    params: Any
    collections: dict[str, Any]
    optimizer: optax.OptState
    seed: jax.Array
    step: jax.Array

    @property
    def variables(self) -> dict[str, Any]:
        return {"params": self.params, **self.collections}


def random_streams(seed: jax.Array, step: jax.Array | int) -> dict[str, jax.Array]:
    """Flax's random streams. A model that asks for any other name draws from "params"."""
    key = hashed_key(seed)
    return {
        "params": jax.random.fold_in(key, 2 * step),
        "dropout": jax.random.fold_in(key, 2 * step + 1),
    }


def initial_state(
    model: nn.Module,
    task: Task,
    optimizer: optax.GradientTransformation,
    batch: Batch,
    seed: jax.Array,
) -> State:
    """Draw the parameters. Under `jit` the forward pass is traced for its shapes and never run."""
    outputs, variables = model.init_with_output(
        random_streams(seed, 0), batch.x, batch.blocks, edges=batch.edges, train=False
    )
    task.check_outputs(outputs, batch.blocks[-1].num_receivers)
    collections = dict(variables)
    if not (params := collections.pop("params", None)):
        raise NearhopError("the model has no parameters to train; give it a layer that has some")
    moments = optimizer.init(params)
    if isinstance(moments, optax.LookaheadState):
        raise NearhopError(
            "optax.lookahead needs two sets of parameters, and fit keeps one; pass its inner "
            "optimiser"
        )
    return State(params, collections, moments, seed, jnp.zeros((), jnp.uint32))


def train_step(
    model: nn.Module,
    task: Task,
    optimizer: optax.GradientTransformation,
    batch: Batch,
    state: State,
) -> tuple[State, jax.Array]:
    """One update, and the loss before it."""
    step = state.step + 1
    rngs = random_streams(state.seed, step)

    def objective(params: Any) -> tuple[jax.Array, Any]:
        variables = {**state.collections, "params": params}
        outputs, collections = apply_model(
            model, variables, batch, task.read, train=True, rngs=rngs
        )
        with jax.named_scope("loss"):
            loss = task.loss(outputs, batch.labels, batch.live)
        if batch.axis:  # this device's share of the mean over all devices
            examples = batch.live.sum()
            loss *= examples / jnp.maximum(jax.lax.psum(examples, batch.axis), 1)
        return loss, collections

    @jax.custom_vjp
    def total(params: Any) -> tuple[jax.Array, Any]:
        loss, collections = objective(params)
        return _summed(loss, batch.axis), collections

    def total_and_gradient(params: Any) -> tuple[tuple[jax.Array, Any], Any]:
        (loss, collections), grads = jax.value_and_grad(objective, has_aux=True)(params)
        loss, grads = _summed((loss, grads), batch.axis)
        return (loss, collections), grads

    # A line search differentiates the total, whose gradient is a sum over the devices too.
    total.defvjp(total_and_gradient, lambda grads, g: (optax.tree.scale(g[0], grads),))
    (loss, collections), grads = total_and_gradient(state.params)
    if len(jax.tree.leaves(collections)) != len(jax.tree.leaves(state.collections)):
        raise NearhopError(
            f"the model's collections ({', '.join(collections)}) gain entries at every step; "
            "create all variables under init, and sow only into 'intermediates'"
        )
    # Line searches and plateau schedules read the extra arguments; other optimisers ignore them.
    with jax.named_scope("optimizer"):
        updates, moments = optax.with_extra_args_support(optimizer).update(
            grads,
            state.optimizer,
            state.params,
            value=loss,
            grad=grads,
            value_fn=lambda params: total(params)[0],
        )
        params = optax.apply_updates(state.params, updates)
    return State(params, collections, moments, state.seed, step), loss


def _summed(tree: Any, axis: str | None) -> Any:
    """The sum over the devices, as one message."""
    if axis is None:
        return tree
    with jax.named_scope("allreduce"):
        flat, restore = ravel_pytree(tree)
        return restore(jax.lax.psum(flat, axis))


def predict_step(model: nn.Module, task: Task, batch: Batch, variables: Any) -> jax.Array:
    """The task's predictions for the batch's examples; on a pool, each device's, stacked."""
    predictions = task.predict(apply_model(model, variables, batch, task.read, train=False)[0])
    return jax.lax.all_gather(predictions, batch.axis) if batch.axis else predictions

"""Try a model on a pruned batch and on the whole graph, to see whether it keeps its promises.

Declaring `hops` and `couples_rows` is not enough. A model that takes a row's position for its node
id, as `flax.linen.Dropout` and a bare table of embeddings do, can run pruned and be wrong.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from nearhop.kernels.dense import rounded_products
from nearhop.training.batch import Batch, apply_model
from nearhop.training.step import State, random_streams
from nearhop.training.task import Task

_TOLERANCE = 1e-3
"""Relative to the norm. Rounding stays far below it, and a row out of place lands far above."""


def disagreement(
    model: nn.Module,
    task: Task,
    state: State,
    whole: Batch,
    pruned: Batch,
    in_step: Callable[[Batch, State], Batch] = lambda batch, _: batch,
    *,
    gradients: bool = False,
) -> str | None:
    """What goes wrong on `pruned`, or None. Batches that have labels are tried in training mode.

    Agreeing outputs imply agreeing gradients, unless only the backward pass is pruned, or work on
    the zeros that stand for pruned edges and rows makes a NaN. `gradients` compares them too.
    """
    params = generic(state.params)

    def in_the_step(batch: Batch, params: Any, state: State) -> dict[str, Any]:
        batch = in_step(batch, state)
        return probe(model, task, batch, params, state, gradients=batch.labels is not None)

    expected = jax.jit(partial(probe, model, task, gradients=gradients))(whole, params, state)
    return fault(expected, lambda: jax.jit(in_the_step)(pruned, params, state), "when pruned")


def probe(
    model: nn.Module, task: Task, batch: Batch, params: Any, state: State, *, gradients: bool
) -> dict[str, Any]:
    """The model's "outputs", "variables" and maybe "gradients". Labels mean training."""
    train = batch.labels is not None

    def objective(params: Any) -> tuple[Any, dict[str, Any]]:
        rngs = random_streams(state.seed, state.step) if train else None
        variables = {**state.collections, "params": params}
        with rounded_products(False):  # or rounding would pass for a fault
            outputs, collections = apply_model(
                model, variables, batch, task.read, train=train, rngs=rngs
            )
        loss = task.loss(outputs, batch.labels, batch.live) if train else None
        return loss, {"outputs": outputs, "variables": collections}

    if not gradients:
        return objective(params)[1]
    grads, found = jax.grad(objective, has_aux=True)(params)
    return {**found, "gradients": grads}


def fault(expected: dict[str, Any], attempt: Callable[[], dict[str, Any]], when: str) -> str | None:
    """How the probe that `attempt` makes departs from `expected`, or None."""
    try:
        found = attempt()
    except Exception as error:  # The model has just run whole, so its blocks are the cause.
        return f"it fails {when} ({' '.join(str(error).split()) or type(error).__name__})"
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(found.get("gradients"))):
        return (
            f"its gradients are not finite {when} (unused edges and rows may hold zeros, "
            "so add an epsilon before a log, a root or a division)"
        )
    for name in expected:
        right, other = _numbers(expected[name]), _numbers(found[name])
        same_size = right.shape == other.shape
        if not same_size or np.linalg.norm(other - right) > _TOLERANCE * np.linalg.norm(right):
            return (
                f"its {name} change {when} (it must use nearhop.nn.Dropout, index tables by "
                "block.sender_ids, and declare `hops` and `couples_rows` truly)"
            )
    return None


def generic(params: Any) -> Any:
    """`params`, with noise on those that start at a constant, which could hide a difference."""
    rng = np.random.default_rng(0)

    def stir(leaf: Any) -> Any:
        values = np.asarray(leaf)
        if (values != values.flat[:1]).any():
            return leaf
        return np.asarray(values + rng.uniform(0, 0.1, values.shape), values.dtype)

    return jax.tree.map(stir, params)


def _numbers(tree: Any) -> np.ndarray:
    leaves = [leaf for leaf in jax.tree.leaves(tree) if jnp.issubdtype(leaf.dtype, jnp.number)]
    flat = np.concatenate([[], *(np.asarray(leaf, np.float64).ravel() for leaf in leaves)])
    return np.nan_to_num(flat, posinf=0, neginf=0)

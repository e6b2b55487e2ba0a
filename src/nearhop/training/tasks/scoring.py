"""What all tasks do alike: the mean of a loss, the check of a model's outputs, and the scores."""

from collections.abc import Collection
from typing import Any

import jax
import jax.numpy as jnp

from nearhop.errors import NearhopError
from nearhop.training.task import Scores
from nearhop.training.tasks.metrics import Metrics


def mean_loss(losses: Any, examples: int, live: Any, of: str) -> jax.Array:
    """The mean over the `live` examples of what a `Loss` returned. `of` is an example's name."""
    losses = jnp.asarray(losses)
    if not jnp.issubdtype(losses.dtype, jnp.floating):
        raise NearhopError(
            f"the loss returned type {losses.dtype}, which has no gradient; return floats"
        )
    if losses.shape == () and live is None:
        return losses
    if losses.shape == ():
        raise NearhopError(
            "with a sampler or a pool a batch has padding, which the loss's own mean would "
            f"count; make the loss return a number for each {of}"
        )
    if losses.shape != (examples,):
        raise NearhopError(
            f"the loss returned shape {losses.shape}; "
            f"return a number for each of the {examples} {of}s, or their mean"
        )
    if live is None:
        return losses.mean()
    return jnp.where(live, losses, 0).sum() / jnp.maximum(live.sum(), 1)


def check_matrix(outputs: Any, rows: int, columns: int, of: str, wider: bool = False) -> None:
    """Require `rows` by `columns` outputs, or more columns if `wider`. `of` is a column's name."""
    shape = getattr(outputs, "shape", None)
    fits = shape is not None and len(shape) == 2 and shape[0] == rows
    if not fits or not (outputs.shape[1] == columns or (wider and outputs.shape[1] > columns)):
        found = f"a {type(outputs).__name__}" if shape is None else f"shape {shape}"
        raise NearhopError(
            f"the model returned {found}; it must return an array of shape ({rows}, {columns}),"
            f" a row for each node and a column for each {of} (outputs={columns})"
        )


def check_metric(metric: Any, choices: Collection[str], task: str) -> None:
    if not isinstance(metric, str) or metric not in choices:
        raise NearhopError(
            f"task.metric is {metric!r}, which cannot choose the best epoch of {task}; "
            f"choose one of auto, {', '.join(choices)}"
        )


def scores(metric: str, val: Metrics, test: Metrics) -> Scores:
    """The metrics of the two parts, of which one with no examples has none."""
    parts = {"val": val, "test": test}
    others = {f"{part}_{name}": v for part, found in parts.items() for name, v in found.items()}
    return Scores(val.get(metric), test.get(metric), others)

"""The one training loop. It knows epochs and metrics, and nothing of graphs."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from nearhop.errors import DivergedError
from nearhop.training.step import State
from nearhop.training.task import Scores

Kept = list[dict[str, float]]
"""For each layer, the shares of the graph's "nodes" and "edges" that it reads."""


@dataclass(frozen=True)
class Trainer:
    """A way of training, compiled and ready.

    Attributes:
        epoch: Trains for an epoch, consuming the state, and also returns the mean loss. Which
            epoch it is follows from the state.
        evaluate: Variables -> the task's scores.
        kernels: The back ends that the two run on.
        prune: How training is really pruned: "both", "backward" or "none".
        kept: For "training" and for "evaluation".
        notes: What was chosen, a sentence each.
        measured: What else to record of the epochs so far, such as bytes moved, by name.
        programs: The programs compiled so far.
        close: Ends whatever runs beside the epochs.
    """

    epoch: Callable[[State], tuple[State, jax.Array]]
    evaluate: Callable[[Any], Scores]
    kernels: frozenset[str]
    prune: str = "none"
    kept: Mapping[str, Kept] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    measured: Callable[[], dict[str, Any]] = dict
    programs: Callable[[], Sequence[jax.stages.Compiled]] = tuple
    close: Callable[[], None] = lambda: None


@dataclass(frozen=True)
class Epoch:
    """One epoch, numbered from 1. `seconds` leaves out evaluation, if there was one."""

    epoch: int
    loss: float
    seconds: float
    val_metric: float | None


@dataclass(frozen=True)
class Best:
    """The first epoch with the highest validation metric or, without one, the last epoch."""

    epoch: int
    val_metric: float | None
    test_metric: float | None
    other_metrics: Mapping[str, float]
    variables: Any


def train(
    trainer: Trainer,
    state: State,
    *,
    epochs: int,
    eval_every: int,
    patience: int | None,
    on_epoch: Callable[[Epoch], None] | None,
) -> tuple[Best, list[Epoch]]:
    """Run the epochs, and evaluate every `eval_every` of them and the last.

    Stops at the first evaluation that comes `patience` or more epochs after the best one.
    """
    best: Best | None = None
    history = []
    for epoch in range(1, epochs + 1):
        start = time.perf_counter()
        state, pending = trainer.epoch(state)
        loss = float(pending)  # waits for the epoch to finish
        seconds = time.perf_counter() - start
        if not math.isfinite(loss):
            raise _diverged(f"the loss is {loss} at epoch {epoch}")

        val = None
        if epoch % eval_every == 0 or epoch == epochs:
            val, test, others = trainer.evaluate(state.variables)
            if best is None or val is None or best.val_metric is None or val > best.val_metric:
                # A copy, since the next epoch overwrites the state's buffers.
                best = Best(epoch, val, test, others, jax.tree.map(np.array, state.variables))
        history.append(Epoch(epoch, loss, seconds, val))
        if on_epoch is not None:
            on_epoch(history[-1])
        if patience and best and val is not None and epoch - best.epoch >= patience:
            break

    assert best is not None
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(best.variables["params"])):
        raise _diverged(f"the parameters are not finite after epoch {best.epoch}")
    return best, history


def _diverged(symptom: str) -> DivergedError:
    return DivergedError(
        f"training diverged: {symptom}; lower the learning rate, clip the gradients or scale the "
        "features down"
    )

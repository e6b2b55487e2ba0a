"""The one training loop. It knows epochs and metrics, and nothing of graphs."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from nearhop.errors import DivergedError, NearhopError
from nearhop.training.step import State
from nearhop.training.task import Scores

if TYPE_CHECKING:
    from nearhop.training.checkpoints import Checkpoints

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
        close: Ends whatever runs beside the epochs.
        restart: Seed -> its initial state, if the trainer can serve a run with any seed.
    """

    epoch: Callable[[State], tuple[State, jax.Array]]
    evaluate: Callable[[Any], Scores]
    kernels: frozenset[str]
    prune: str = "none"
    kept: Mapping[str, Kept] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    measured: Callable[[], dict[str, Any]] = dict
    close: Callable[[], None] = lambda: None
    restart: Callable[[int], State] | None = None


@dataclass(frozen=True)
class Epoch:
    """One epoch, numbered from 1.

    Attributes:
        seconds: Without evaluation, if there was one.
        restored: Whether it ran before the checkpoint that the run has resumed from.
    """

    epoch: int
    loss: float
    seconds: float
    val_metric: float | None
    restored: bool = False


@dataclass(frozen=True)
class Best:
    """The first epoch with the best validation scores or, without any, the last epoch."""

    epoch: int
    val_metric: float | None
    test_metric: float | None
    other_metrics: Mapping[str, float]
    variables: Any


@dataclass(frozen=True)
class Progress:
    """All that a run needs to go on after its last epoch so far."""

    state: State
    best: Best | None
    history: list[Epoch]


def train(
    trainer: Trainer,
    state: State,
    *,
    epochs: int,
    eval_every: int,
    patience: int | None,
    on_epoch: Callable[[Epoch], None] | None,
    checkpoints: "Checkpoints | None" = None,
) -> tuple[Best, list[Epoch]]:
    """Run the epochs, and evaluate every `eval_every` of them and the last.

    Stops at the first evaluation that comes `patience` or more epochs after the best one.
    `on_epoch` sees every epoch of the run, starting with those that a checkpoint restores.
    """
    start = checkpoints.restore(state) if checkpoints else Progress(state, None, [])
    state, best, history = start.state, start.best, start.history
    _check_room(history, epochs)
    on_epoch = on_epoch or _ignore
    for restored in history:
        on_epoch(restored)

    with checkpoints.saving() if checkpoints else nullcontext(_ignore) as keep:
        while len(history) < epochs and not _out_of_patience(history, best, patience):
            epoch, began = len(history) + 1, time.perf_counter()
            state, pending = trainer.epoch(state)
            loss = float(pending)  # waits for the epoch to finish
            seconds = time.perf_counter() - began
            if not math.isfinite(loss):
                raise _diverged(f"the loss is {loss} at epoch {epoch}")

            val = None
            if epoch % eval_every == 0 or epoch == epochs:
                val, test, others = trainer.evaluate(state.variables)
                if _is_better(val, others, best):
                    # A copy, since the next epoch overwrites the state's buffers.
                    best = Best(epoch, val, test, others, jax.tree.map(np.array, state.variables))
            history.append(Epoch(epoch, loss, seconds, val))
            on_epoch(history[-1])
            keep(Progress(state, best, history))

    if best is None:
        raise NearhopError(f"the checkpoint is at epoch {epochs}, unevaluated; ask for more epochs")
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(best.variables["params"])):
        raise _diverged(f"the parameters are not finite after epoch {best.epoch}")
    return best, history


def _is_better(val: float | None, others: Mapping[str, float], best: Best | None) -> bool:
    """Accuracy breaks a tie, since ROC AUC can be perfect while the predicted classes are wrong."""
    if best is None or val is None or best.val_metric is None:
        return True
    now, before = (found.get("val_accuracy", 0) for found in (others, best.other_metrics))
    return (val, now) > (best.val_metric, before)


def _ignore(_: Any) -> None:
    pass


def _check_room(history: list[Epoch], epochs: int) -> None:
    if len(history) > epochs:
        raise NearhopError(
            f"the checkpoint is at epoch {len(history)}, past epochs={epochs}; ask for more epochs"
        )


def _out_of_patience(history: list[Epoch], best: Best | None, patience: int | None) -> bool:
    if not patience or best is None or history[-1].val_metric is None:
        return False
    return len(history) - best.epoch >= patience


def _diverged(symptom: str) -> DivergedError:
    return DivergedError(
        f"training diverged: {symptom}; lower the learning rate, clip the gradients or scale the "
        "features down"
    )

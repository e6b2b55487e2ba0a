"""How much of a model's work can be pruned exactly, and the batches that do so."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from nearhop.errors import NearhopError
from nearhop.nn.models import GAT, GCN, GIN, SAGE, GATv2
from nearhop.paths import prepared
from nearhop.paths.paths import Paths
from nearhop.paths.pruning import prune
from nearhop.paths.reach import Reach, Whole, on_host, reach
from nearhop.training.agreement import disagreement
from nearhop.training.batch import Batch, declares_hops, declares_reach
from nearhop.training.loop import Kept
from nearhop.training.step import State
from nearhop.training.task import Task

MODES = ("auto", "both", "backward", "none")
TIMINGS = ("prepared", "on_the_fly")
_EXACT = (GCN, SAGE, GAT, GIN, GATv2)
"""Models that are known to be exact when pruned. Any other, a subclass too, is tried first."""
_WORTH_PRUNING = 0.85
"""`auto` prunes if no more than this share of the layers' rows and edges is needed."""


@dataclass(frozen=True)
class Batches:
    """What to train and evaluate on, and what was pruned.

    Attributes:
        mode: How training is pruned: "both", "backward" or "none".
        kept: For "training" and for "evaluation".
        in_step: Applied to `training` inside the jitted step, with the state.
    """

    training: Batch
    evaluation: Batch
    mode: str
    kept: dict[str, Kept]
    notes: tuple[str, ...] = ()
    in_step: Callable[[Batch, State], Batch] = lambda batch, _: batch


def unpruned(whole: Batch, task: Task, *notes: str) -> Batches:
    everything = _shares(np.ones((len(whole.blocks), 2)))
    training = replace(whole, rows=task.train, labels=task.train_labels)
    kept = {"training": everything, "evaluation": everything}
    evaluation = replace(whole, rows=task.held_out)
    return Batches(training, evaluation, "none", kept, notes, partial(_drawn, task))


def _drawn(task: Task, batch: Batch, state: State) -> Batch:
    if task.draw is None:
        return batch
    examples = jnp.arange(len(batch.rows), dtype=np.int32)
    return replace(batch, rows=task.draw(batch.rows, examples, state.seed, state.step))


def pruned(
    model: nn.Module, whole: Batch, task: Task, state: State, mode: str, timing: str
) -> Batches:
    """Prune as `mode` says. Only "auto" may do less than it could, and its notes say why."""
    explicit = mode in ("both", "backward")
    if not declares_reach(model):
        if explicit:
            raise NearhopError(
                f"prune={mode} needs a model that declares `hops` and `couples_rows`; "
                "declare them, or use prune=auto"
            )
        why = "does not declare both `hops` and `couples_rows`"
        # The count is a guess, and a deeper model that loops over the blocks would lose layers.
        guess = "" if declares_hops(model) else f", with len(blocks) = {len(whole.blocks)}"
        return unpruned(whole, task, f"The model {why}, so it runs unpruned on one device{guess}.")
    if mode == "none":
        idle = [] if timing == "prepared" else ["With prune=none, `paths` has no effect."]
        return unpruned(whole, task, *idle)
    if explicit and _coupled_layers(model, len(whole.blocks), train=True):
        raise NearhopError(
            f"prune={mode} would change the result, because the model couples rows (as batch "
            "normalisation does); use prune=auto, which prunes only what stays exact"
        )

    plain, host = unpruned(whole, task), on_host(whole.blocks[0])
    batches = _prune_training(model, plain, host, task, mode, timing)
    batches = _prune_evaluation(model, batches, host, task.held_out, mode)
    fault = None if type(model) in _EXACT else _fault(model, task, state, plain, batches)
    if fault and explicit:
        raise NearhopError(f"prune={mode} cannot run this model, as {fault}; use prune=auto")
    return unpruned(whole, task, f"The model runs unpruned, as {fault}.") if fault else batches


def _prune_training(
    model: nn.Module, batches: Batches, host: Whole, task: Task, mode: str, timing: str
) -> Batches:
    batch, layers = batches.training, len(batches.training.blocks)
    coupled = _coupled_layers(model, layers, train=True)
    paths = reach(host, host.order if task.draw else task.train.ravel(), layers, coupled)
    if mode == "auto" and not _worth_pruning(paths):
        why = "the model couples rows" if coupled else "nearly all of the graph can reach the loss"
        return replace(batches, notes=(f"Training is not pruned, as {why}.",))
    mode = "both" if mode == "auto" else mode
    batches = replace(batches, mode=mode, kept=batches.kept | {"training": _shares(paths.kept)})
    if coupled:
        note = f"The model couples rows, so training keeps {coupled} of {layers} layers whole."
        batches = replace(batches, notes=(note,))
    if timing == "on_the_fly" or task.draw:
        return replace(batches, in_step=partial(_on_the_fly, task, mode, coupled))
    if mode == "both":
        return replace(batches, training=_on(prepared.both_passes(paths), batch))
    blocks = prepared.backward_pass(batch.blocks[0], paths).blocks
    return replace(batches, training=replace(batch, blocks=blocks))


def _prune_evaluation(
    model: nn.Module, batches: Batches, host: Whole, targets: np.ndarray, mode: str
) -> Batches:
    layers = len(batches.evaluation.blocks)
    paths = reach(host, targets.ravel(), layers, _coupled_layers(model, layers, train=False))
    if not len(targets) or (mode == "auto" and not _worth_pruning(paths)):
        return batches
    evaluation = _on(prepared.both_passes(paths, gradients=False), batches.evaluation)
    kept = batches.kept | {"evaluation": _shares(paths.kept)}
    return replace(batches, evaluation=evaluation, kept=kept)


def _fault(
    model: nn.Module, task: Task, state: State, plain: Batches, batches: Batches
) -> str | None:
    """Why the model is not exact on `batches`, or None."""
    attempt, fault = partial(disagreement, model, task, state), None
    if batches.mode != "none":
        backward = batches.mode == "backward"
        whole = plain.in_step(plain.training, state)
        fault = attempt(whole, batches.training, batches.in_step, gradients=backward)
    if not fault and batches.evaluation is not plain.evaluation:
        fault = attempt(plain.evaluation, batches.evaluation)
    return fault


def _coupled_layers(model: Any, layers: int, train: bool) -> int:
    """How many layers, from the first, need every node. Unless the model says, all or none."""
    if not model.couples_rows:
        return 0
    return model.coupled_layers(train) if hasattr(model, "coupled_layers") else layers


def _worth_pruning(paths: Reach) -> bool:
    receivers = [needed.mean() for needed in paths.needed[1:]]
    return bool(np.column_stack([paths.kept, receivers]).mean() <= _WORTH_PRUNING)


def _shares(kept: np.ndarray) -> Kept:
    return [{"nodes": nodes, "edges": edges} for nodes, edges in kept.tolist()]


def _on(paths: Paths, batch: Batch) -> Batch:
    nodes = np.asarray(paths.nodes)
    x = jax.tree.map(lambda rows: jax.device_put(np.asarray(rows).take(nodes, 0)), batch.x)
    return replace(batch, x=x, blocks=paths.blocks, rows=paths.rows.reshape(batch.rows.shape))


def _on_the_fly(task: Task, mode: str, coupled: int, batch: Batch, state: State) -> Batch:
    batch = _drawn(task, batch, state)
    # Tied to the step, the targets count as changing, and their paths are found anew each time.
    targets, _ = jax.lax.optimization_barrier((batch.rows.ravel(), state.step))
    paths = prune(batch.blocks[0], targets, len(batch.blocks) - coupled, mode=mode)
    return replace(batch, blocks=(*batch.blocks[:coupled], *paths))

"""The batches of a whole graph on one device, pruned."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from nearhop.graph.aligned import aligned_rows
from nearhop.paths import prepared
from nearhop.paths.paths import Paths
from nearhop.paths.pruning import prune
from nearhop.paths.reach import on_host
from nearhop.training.agreement import disagreement
from nearhop.training.batch import Batch
from nearhop.training.loop import Kept
from nearhop.training.path_choice import Choice, choose, given_up, known_exact
from nearhop.training.step import State
from nearhop.training.task import Task


@dataclass(frozen=True)
class Batches:
    """What to train and evaluate on, and what was pruned.

    Attributes:
        mode: How training is pruned: "both", "backward" or "none".
        kept: For "training" and for "evaluation".
        in_step: Applied to `training` inside the jitted step, with the state.
        collect: From the predictions for `evaluation`, of all devices, those for `task.held_out`.
    """

    training: Batch
    evaluation: Batch
    mode: str
    kept: dict[str, Kept]
    notes: tuple[str, ...] = ()
    in_step: Callable[[Batch, State], Batch] = lambda batch, _: batch
    collect: Callable[[jax.Array], np.ndarray] = np.asarray


def unpruned(whole: Batch, task: Task, *notes: str) -> Batches:
    return _batches(whole, task, Choice(len(whole.blocks), notes), "prepared")


def pruned(
    model: nn.Module, whole: Batch, task: Task, state: State, mode: str, timing: str
) -> Batches:
    """The batches for `mode`. A model that is not known to be exact on them is tried first."""
    layers = len(whole.blocks)
    choice = choose(model, task, partial(on_host, whole.blocks[0]), layers, mode, timing)
    batches = _batches(whole, task, choice, timing)
    if known_exact(model):
        return batches
    plain, attempt, fault = unpruned(whole, task), partial(disagreement, model, task, state), None
    if choice.training:
        drawn, backward = plain.in_step(plain.training, state), choice.mode == "backward"
        fault = attempt(drawn, batches.training, batches.in_step, gradients=backward)
    if choice.evaluation and not fault:
        fault = attempt(plain.evaluation, batches.evaluation)
    return _batches(whole, task, given_up(layers, mode, fault), timing) if fault else batches


def _batches(whole: Batch, task: Task, choice: Choice, timing: str) -> Batches:
    training = replace(whole, rows=task.train, labels=task.train_labels)
    evaluation = replace(whole, rows=task.held_out)
    in_step: Callable[[Batch, State], Batch] = partial(_drawn, task)
    if choice.training and (timing == "on_the_fly" or task.draw):
        in_step = partial(_on_the_fly, task, choice.mode, choice.coupled)
    elif choice.training and choice.mode == "both":
        training = _on(prepared.both_passes(choice.training), training)
    elif choice.training:
        blocks = prepared.backward_pass(whole.blocks[0], choice.training).blocks
        training = replace(training, blocks=blocks)
    if choice.evaluation:
        evaluation = _on(prepared.both_passes(choice.evaluation, gradients=False), evaluation)
    return Batches(training, evaluation, choice.mode, choice.kept, choice.notes, in_step)


def _on(paths: Paths, batch: Batch) -> Batch:
    nodes = np.asarray(paths.nodes)
    x = jax.tree.map(lambda rows: jax.device_put(aligned_rows(np.asarray(rows), nodes)), batch.x)
    return replace(batch, x=x, blocks=paths.blocks, rows=paths.rows.reshape(batch.rows.shape))


def _drawn(task: Task, batch: Batch, state: State) -> Batch:
    if task.draw is None:
        return batch
    examples = jnp.arange(len(batch.rows), dtype=np.int32)
    return replace(batch, rows=task.draw(batch.rows, examples, state.seed, state.step))


def _on_the_fly(task: Task, mode: str, coupled: int, batch: Batch, state: State) -> Batch:
    batch = _drawn(task, batch, state)
    # Tied to the step, the targets count as changing, and their paths are found anew each time.
    targets, _ = jax.lax.optimization_barrier((batch.rows.ravel(), state.step))
    with jax.named_scope("subgraph_build"):
        paths = prune(batch.blocks[0], targets, len(batch.blocks) - coupled, mode=mode)
    return replace(batch, blocks=(*batch.blocks[:coupled], *paths))

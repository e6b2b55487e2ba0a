"""How much of a model's work can be pruned exactly, and the batches that do so."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from nearhop.errors import NearhopError
from nearhop.paths import prepared
from nearhop.paths.paths import Paths
from nearhop.paths.pruning import prune
from nearhop.paths.reach import Reach, on_host, reach
from nearhop.training.batch import Batch, declares_reach, with_targets
from nearhop.training.task import NodeClassification

MODES = ("auto", "both", "backward", "none")
TIMINGS = ("prepared", "on_the_fly")
_WORTH_PRUNING = 0.85
"""`auto` prunes if no more than this share of the layers' rows and edges is needed."""

Kept = list[dict[str, float]]
"""For each layer, the shares of the graph's "nodes" and "edges" that it reads."""


@dataclass(frozen=True)
class Batches:
    """What to train and evaluate on, and what was pruned.

    Attributes:
        mode: How training is pruned: "both", "backward" or "none".
        kept: For "training" and for "evaluation".
        in_step: Applied to `training` inside the jitted step, with the step's number.
    """

    training: Batch
    evaluation: Batch
    mode: str
    kept: dict[str, Kept]
    notes: tuple[str, ...] = ()
    in_step: Callable[[Batch, jax.Array], Batch] = lambda batch, _: batch


def unpruned(whole: Batch, task: NodeClassification, *notes: str) -> Batches:
    everything = _shares(np.ones((len(whole.blocks), 2)))
    training = with_targets(whole, task.train, task.labels)
    kept = {"training": everything, "evaluation": everything}
    return Batches(training, with_targets(whole, task.held_out), "none", kept, notes)


def pruned(
    model: nn.Module, whole: Batch, task: NodeClassification, mode: str, timing: str
) -> Batches:
    """Prune as `mode` says. Only "auto" may do less than it could."""
    layers, explicit = len(whole.blocks), mode in ("both", "backward")
    if timing == "on_the_fly" and not explicit:
        raise NearhopError("paths=on_the_fly needs prune=both or prune=backward; set one of them")
    if not declares_reach(model):
        if explicit:
            raise NearhopError(
                f"prune={mode} needs a model that declares `hops` and `couples_rows`; "
                "declare them, or use prune=auto"
            )
        why = "does not declare both `hops` and `couples_rows`"
        return unpruned(whole, task, f"The model {why}, so it runs unpruned on one device.")
    batches = unpruned(whole, task)
    if mode == "none":
        return batches
    coupled = _coupled_layers(model, layers, train=True)
    if coupled and explicit:
        raise NearhopError(
            f"prune={mode} would change the result, because the model couples rows (as batch "
            "normalisation does); use prune=auto, which prunes only what stays exact"
        )

    host, kept, notes = on_host(whole.blocks[0]), dict(batches.kept), []
    paths = reach(host, task.train, layers, coupled)
    if explicit or _worth_pruning(paths):
        kept["training"], used = _shares(paths.kept), "both" if mode == "auto" else mode
        batches = replace(batches, mode=used)
        if timing == "on_the_fly":
            batches = replace(batches, in_step=lambda batch, step: _on_the_fly(batch, step, mode))
        elif mode == "backward":
            blocks = prepared.backward_pass(whole.blocks[0], paths).blocks
            batches = replace(batches, training=replace(batches.training, blocks=blocks))
        else:
            batches = replace(batches, training=_on(prepared.both_passes(paths), batches.training))
    if coupled:
        notes.append(
            f"The model couples rows, so training keeps {coupled} of {layers} layers whole."
        )

    paths = reach(host, task.held_out, layers, _coupled_layers(model, layers, train=False))
    if len(task.held_out) and (explicit or _worth_pruning(paths)):
        kept["evaluation"] = _shares(paths.kept)
        evaluation = _on(prepared.both_passes(paths, gradients=False), batches.evaluation)
        batches = replace(batches, evaluation=evaluation)
    return replace(batches, kept=kept, notes=tuple(notes))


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
    return replace(batch, x=x, blocks=paths.blocks, rows=paths.rows)


def _on_the_fly(batch: Batch, step: jax.Array, mode: str) -> Batch:
    # Tied to the step, the targets count as changing, and their paths are found anew each time.
    targets, _ = jax.lax.optimization_barrier((batch.rows, step))
    return replace(
        batch, blocks=prune(batch.blocks[0], targets, len(batch.blocks), mode=mode).blocks
    )

"""How much of a model's work can be pruned exactly, and is worth pruning."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import flax.linen as nn
import numpy as np

from nearhop.errors import NearhopError
from nearhop.nn.embedded import bare
from nearhop.nn.models import GAT, GCN, GIN, SAGE, GATv2
from nearhop.paths.reach import Reach, Whole, reach
from nearhop.training.batch import declares_hops, declares_reach
from nearhop.training.loop import Kept
from nearhop.training.task import Task

MODES = ("auto", "both", "backward", "none")
TIMINGS = ("prepared", "on_the_fly")
_WORTH_PRUNING = 0.85
"""`auto` prunes if no more than this share of the layers' rows and edges is needed."""


@dataclass(frozen=True)
class Choice:
    """The paths to keep for training and for evaluation, each None for the whole graph.

    Attributes:
        mode: How training is pruned: "both", "backward" or "none".
        coupled: How many layers, from the first, need every node in training.
    """

    layers: int
    notes: tuple[str, ...] = ()
    mode: str = "none"
    coupled: int = 0
    training: Reach | None = None
    evaluation: Reach | None = None

    @property
    def kept(self) -> dict[str, Kept]:
        def shares(paths: Reach | None) -> Kept:
            kept = np.ones((self.layers, 2)) if paths is None else paths.kept
            return [{"nodes": nodes, "edges": edges} for nodes, edges in kept.tolist()]

        return {"training": shares(self.training), "evaluation": shares(self.evaluation)}


def choose(
    model: nn.Module, task: Task, graph: Callable[[], Whole], layers: int, mode: str, timing: str
) -> Choice:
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
        guess = "" if declares_hops(model) else f", with len(blocks) = {layers}"
        return Choice(layers, (f"The model {why}, so it runs unpruned on one device{guess}.",))
    if mode == "none":
        idle = () if timing == "prepared" else ("With prune=none, `paths` has no effect.",)
        return Choice(layers, idle)
    coupled = coupled_layers(model, layers, train=True)
    if explicit and coupled:
        raise NearhopError(
            f"prune={mode} would change the result, because the model couples rows (as batch "
            "normalisation does); use prune=auto, which prunes only what stays exact"
        )

    whole = graph()
    paths = reach(whole, whole.order if task.draw else task.train.ravel(), layers, coupled)
    if explicit or _worth_pruning(paths):
        note = f"The model couples rows, so training keeps {coupled} of {layers} layers whole."
        choice = Choice(
            layers, (note,) * bool(coupled), mode if explicit else "both", coupled, paths
        )
    else:
        why = "the model couples rows" if coupled else "nearly all of the graph can reach the loss"
        choice = Choice(layers, (f"Training is not pruned, as {why}.",))
    paths = reach(whole, task.held_out.ravel(), layers, coupled_layers(model, layers, train=False))
    if len(task.held_out) and (explicit or _worth_pruning(paths)):
        return replace(choice, evaluation=paths)
    return choice


def given_up(layers: int, mode: str, fault: str) -> Choice:
    """The whole graph, for a model that has `fault` when it is pruned."""
    if mode != "auto":
        raise NearhopError(f"prune={mode} cannot run this model, as {fault}; use prune=auto")
    return Choice(layers, (f"The model runs unpruned, as {fault}.",))


def known_exact(model: nn.Module) -> bool:
    """Whether it is exact on any blocks. Any other model, a subclass too, is tried first."""
    return type(bare(model)) in (GCN, SAGE, GAT, GIN, GATv2)


def coupled_layers(model: Any, layers: int, train: bool) -> int:
    """How many layers, from the first, need every node. Unless the model says, all or none."""
    if not model.couples_rows:
        return 0
    return model.coupled_layers(train) if hasattr(model, "coupled_layers") else layers


def _worth_pruning(paths: Reach) -> bool:
    receivers = [needed.mean() for needed in paths.needed[1:]]
    return bool(np.column_stack([paths.kept, receivers]).mean() <= _WORTH_PRUNING)

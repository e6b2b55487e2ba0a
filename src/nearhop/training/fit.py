"""`fit`: train a model on a graph."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import numpy as np
import optax

from nearhop.errors import NearhopError
from nearhop.graph.graph import Graph
from nearhop.graph.validation import check_choice, check_count
from nearhop.kernels.dense import generated_products
from nearhop.kernels.sweep import KERNELS
from nearhop.training.batch import whole_graph
from nearhop.training.fixed import fixed_batch_trainer
from nearhop.training.loop import Epoch, train
from nearhop.training.pruned import MODES, TIMINGS, Kept, pruned
from nearhop.training.step import initial_state
from nearhop.training.task import Loss, node_classification


@dataclass(frozen=True, eq=False)
class Result:
    """What `fit` learnt and measured.

    Attributes:
        variables: The model's Flax variables at the best epoch.
        metric: The name of what `val_metric` and `test_metric` measure, at the best epoch.
            Each is None if the graph has no such nodes.
        best_epoch: The first epoch with the highest validation metric, else the last. From 1.
        losses: The training loss of each epoch.
        parameters: How many numbers were trained.
        kernel: The back ends that really ran: "jit", "xla", "jit+xla", or "none".
        prune: How training was really pruned: "both", "backward" or "none".
        kept: For "training" and "evaluation", each layer's share of the "nodes" and "edges".
        epoch_seconds: The median over the later half of the epochs, without evaluation.
        setup_seconds: The time before the first epoch, with compilation.
        notes: What the run chose, a sentence each.
    """

    variables: dict[str, Any] = field(repr=False)
    metric: str
    val_metric: float | None
    test_metric: float | None
    best_epoch: int
    losses: list[float] = field(repr=False)
    parameters: int
    kernel: str
    device: str
    prune: str
    kept: dict[str, Kept] = field(repr=False)
    epoch_seconds: float
    setup_seconds: float
    notes: tuple[str, ...]

    @property
    def params(self) -> Any:
        return self.variables["params"]


def fit(
    model: nn.Module,
    graph: Graph,
    *,
    optimizer: optax.GradientTransformation | None = None,
    loss: Loss | None = None,
    epochs: int = 200,
    eval_every: int = 1,
    patience: int | None = None,
    seed: int = 0,
    kernel: str = "auto",
    prune: str = "auto",
    paths: str = "prepared",
    on_epoch: Callable[[Epoch], None] | None = None,
) -> Result:
    """Train `model` to classify the nodes in `graph.train_mask`.

    Args:
        model: A Linen module called as `model(x, blocks, edges=..., train=...)`, which returns a
            row of logits for each node.
        optimizer: Any optax optimiser but `lookahead`. The default is Adam at a rate of 0.01.
        loss: `loss(outputs, labels)` of the training nodes: a number for each, or their mean.
            The default is the cross-entropy.
        eval_every: Evaluate after this many epochs, and after the last.
        patience: Stop once this many epochs have brought no better validation metric.
        seed: Decides the initial parameters and every dropout mask.
        kernel: "auto", "xla" or "jit".
        prune: Skip work that cannot reach the loss, in "both" passes, in the "backward" pass alone,
            or in "none". "auto" takes the most that is exact for the model and worth its set-up.
        paths: Find the paths to keep once ("prepared"), or inside every step ("on_the_fly").
        on_epoch: Called with an `Epoch` after each one.

    Raises:
        NearhopError: The graph, the model or a setting cannot be used.
        DivergedError: The loss stopped being finite.
    """
    start = time.perf_counter()
    optimizer = optax.adam(0.01) if optimizer is None else optimizer
    _check_arguments(model, graph, optimizer, loss)
    _check_schedule(epochs, eval_every, patience, seed)
    check_choice("kernel", kernel, KERNELS)
    check_choice("prune", prune, MODES)
    check_choice("paths", paths, TIMINGS)
    whole = whole_graph(model, graph, kernel)
    task = node_classification(graph, loss)

    notes = []
    if not len(task.val):
        if patience is not None:
            raise NearhopError(
                "patience needs labelled validation nodes; set val_mask, or leave patience out"
            )
        eval_every = epochs
        notes.append("There are no labelled validation nodes, so the last epoch counts as best.")

    state = jax.jit(partial(initial_state, model, task, optimizer))(whole, np.uint32(seed))
    with generated_products(kernel != "xla"):
        batches = pruned(model, whole, task, state, prune, paths)
        trainer = fixed_batch_trainer(model, task, optimizer, batches, state)
    notes += batches.notes
    mode, kept = batches.mode, batches.kept
    del whole, batches  # frees the features, if only their aggregate is still read
    device = state.step.devices().pop().device_kind
    setup_seconds = time.perf_counter() - start

    best, history = train(
        trainer, state, epochs=epochs, eval_every=eval_every, patience=patience, on_epoch=on_epoch
    )
    if len(history) < epochs:
        notes.append(
            f"Stopped early at epoch {len(history)}: the validation {task.metric} had not "
            f"improved since epoch {best.epoch}."
        )
    return Result(
        variables=jax.device_put(best.variables),
        metric=task.metric,
        val_metric=best.val_metric,
        test_metric=best.test_metric,
        best_epoch=best.epoch,
        losses=[epoch.loss for epoch in history],
        parameters=sum(leaf.size for leaf in jax.tree.leaves(best.variables["params"])),
        kernel="+".join(sorted(trainer.kernels)) or "none",
        device=device,
        prune=mode,
        kept=kept,
        epoch_seconds=statistics.median(epoch.seconds for epoch in history[len(history) // 2 :]),
        setup_seconds=setup_seconds,
        notes=tuple(notes),
    )


def _check_arguments(model: Any, graph: Any, optimizer: Any, loss: Any) -> None:
    for name, value, usable, wanted in (
        ("model", model, isinstance(model, nn.Module), "an instance of a Flax Linen module"),
        ("graph", graph, isinstance(graph, Graph), "a Graph, as from load or from_jraph"),
        ("optimizer", optimizer, hasattr(optimizer, "init"), "one such as optax.adam(0.01)"),
        ("loss", loss, loss is None or callable(loss), "a function of (outputs, labels)"),
    ):
        if not usable:
            raise NearhopError(f"{name} is of type {type(value).__name__}; pass {wanted}")


def _check_schedule(epochs: int, eval_every: int, patience: int | None, seed: int) -> None:
    check_count("epochs", epochs)
    check_count("eval_every", eval_every)
    if patience is not None:
        check_count("patience", patience)
    check_count("seed", seed, least=0)
    if seed >= 2**32:
        raise NearhopError(f"seed is {seed}; give a whole number below 2**32")

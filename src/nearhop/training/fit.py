"""`fit`: train a model on a graph."""

import statistics
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import flax.linen as nn
import jax
import optax

from nearhop.errors import NearhopError
from nearhop.graph.validation import check_count
from nearhop.pool.settings import Pool
from nearhop.sampling.settings import Neighbors
from nearhop.training.checkpoints import Checkpoints
from nearhop.training.loop import Epoch, Kept, train
from nearhop.training.task import Loss
from nearhop.training.ways import Ready, get_ready


@dataclass(frozen=True, eq=False)
class Result:
    """What `fit` learnt and measured.

    Attributes:
        model: The model that was trained: yours, with whatever the task put round it.
        variables: Its Flax variables at the best epoch.
        metric: The name of what `val_metric` and `test_metric` measure, at the best epoch.
            Each is None if the graph has no such nodes.
        other_metrics: The task's other metrics at that epoch, by name.
        best_epoch: The first epoch with the highest validation metric, else the last. From 1.
            Accuracy breaks a tie.
        losses: The training loss of each epoch.
        parameters: How many numbers were trained.
        kernel: The back ends that really ran: "jit", "xla", "jit+xla", or "none".
        prune: How training was really pruned: "both", "backward" or "none".
        kept: For "training" and "evaluation", each layer's share of the "nodes" and "edges".
        epoch_seconds: The median over the later half of the epochs, without evaluation.
        setup_seconds: The time before the first epoch, with compilation.
        measured: What else this way of training counts, such as bytes moved, by name.
        notes: What the run chose, a sentence each.
    """

    model: nn.Module = field(repr=False)
    variables: dict[str, Any] = field(repr=False)
    metric: str
    val_metric: float | None
    test_metric: float | None
    other_metrics: dict[str, float]
    best_epoch: int
    losses: list[float] = field(repr=False)
    parameters: int
    kernel: str
    device: str
    prune: str
    kept: dict[str, Kept] = field(repr=False)
    epoch_seconds: float
    setup_seconds: float
    measured: dict[str, Any] = field(repr=False)
    notes: tuple[str, ...]

    @property
    def params(self) -> Any:
        return self.variables["params"]


def fit(
    model: nn.Module,
    graph: Any,
    *,
    task: Any = "node",
    optimizer: optax.GradientTransformation | None = None,
    loss: Loss | None = None,
    epochs: int = 200,
    eval_every: int = 1,
    patience: int | None = None,
    seed: int = 0,
    kernel: str = "auto",
    prune: str = "auto",
    paths: str = "prepared",
    precision: str = "float32",
    sampler: Neighbors | None = None,
    features: str = "auto",
    cache: str = "auto",
    cache_fraction: float | None = None,
    pool: Pool | None = None,
    checkpoints: Checkpoints | None = None,
    on_epoch: Callable[[Epoch], None] | None = None,
) -> Result:
    """Train `model` on `graph`: by default, to predict the labels of the nodes in `train_mask`.

    Args:
        model: A Linen module called as `model(x, blocks, edges=..., train=...)`, which returns a
            row for each node.
        graph: A `Graph`, a `TypedGraph`, or a store from `nearhop.data.store.open_store`.
        task: "node" or "link", or with settings `nearhop.Nodes(...)` or `nearhop.Links(...)`.
        optimizer: Any optax optimiser but `lookahead`. The default is Adam at a rate of 0.01.
        loss: `loss(outputs, labels)` of the training nodes: a number for each, or their mean.
            The default is the task's.
        eval_every: Evaluate after this many epochs, and after the last.
        patience: Stop once this many epochs have brought no better validation metric.
        seed: Decides the initial parameters and every dropout mask.
        kernel: "auto", "xla" or "jit".
        prune: Skip work that cannot reach the loss, in "both" passes, in the "backward" pass alone,
            or in "none". "auto" takes the most that is exact for the model and worth its set-up.
        paths: Find the paths to keep once ("prepared"), or inside every step ("on_the_fly").
        precision: "bfloat16" rounds the operands of the layers' dense products; see docs/models.md.
        sampler: `nearhop.Neighbors(...)` to train on sampled batches, not on the whole graph.
        features: With a sampler, where the features live: "device", "host", "store" or "pool".
        cache, cache_fraction: With a sampler, which rows stay on the device ("none", "degree",
            "reachable", "reuse" or "hybrid"), and for what share of the nodes.
        pool: `nearhop.Pool(devices=N)` to share the work among devices.
        checkpoints: Where to save the run as it goes, and whether to resume from there.
        on_epoch: Called with an `Epoch` after each one.

    Raises:
        NearhopError: The graph, the model or a setting cannot be used.
        DivergedError: The loss stopped being finite.
    """
    start = time.perf_counter()
    check_count("epochs", epochs)
    check_count("eval_every", eval_every)
    if patience is not None:
        check_count("patience", patience)
    if not isinstance(checkpoints, Checkpoints | None):
        raise NearhopError(f"checkpoints is {checkpoints!r}; pass a nearhop.Checkpoints(FOLDER)")
    ready = get_ready(
        model,
        graph,
        task=task,
        optimizer=optimizer,
        loss=loss,
        seed=seed,
        kernel=kernel,
        prune=prune,
        paths=paths,
        precision=precision,
        sampler=sampler,
        features=features,
        cache=cache,
        cache_fraction=cache_fraction,
        pool=pool,
    )
    return fit_ready(
        ready,
        start,
        epochs=epochs,
        eval_every=eval_every,
        patience=patience,
        checkpoints=checkpoints and checkpoints.of(graph),
        on_epoch=on_epoch,
    )


def fit_ready(
    ready: Ready,
    start: float,
    *,
    epochs: int,
    eval_every: int,
    patience: int | None,
    checkpoints: Checkpoints | None,
    on_epoch: Callable[[Epoch], None] | None,
) -> Result:
    """The part of `fit` after compilation. Its set-up began at `time.perf_counter() == start`."""
    task, trainer, notes = ready.setup.task, ready.trainer, [*ready.setup.task.notes]
    device = next(iter(ready.state.step.devices())).device_kind
    setup_seconds = time.perf_counter() - start

    with closing(trainer):
        if not task.has_validation:
            if patience is not None:
                raise NearhopError(
                    "patience needs labelled validation nodes; set val_mask, or leave patience out"
                )
            eval_every = epochs
            notes += ["There are no labelled validation nodes, so the last epoch counts as best."]
        best, history = train(
            trainer,
            ready.state,
            epochs=epochs,
            eval_every=eval_every,
            patience=patience,
            checkpoints=checkpoints,
            on_epoch=on_epoch,
        )
    notes += trainer.notes
    if len(history) < epochs:
        notes.append(
            f"Stopped early at epoch {len(history)}: the validation {task.metric} had not "
            f"improved since epoch {best.epoch}."
        )
    return Result(
        model=ready.setup.model,
        variables=jax.device_put({**best.variables, **task.variables}),
        metric=task.metric,
        val_metric=best.val_metric,
        test_metric=best.test_metric,
        other_metrics=dict(best.other_metrics),
        best_epoch=best.epoch,
        losses=[epoch.loss for epoch in history],
        parameters=sum(leaf.size for leaf in jax.tree.leaves(best.variables["params"])),
        kernel="+".join(sorted(trainer.kernels)) or "none",
        device=device,
        prune=trainer.prune,
        kept=dict(trainer.kept),
        epoch_seconds=statistics.median(epoch.seconds for epoch in history[len(history) // 2 :]),
        setup_seconds=setup_seconds,
        measured=trainer.measured(),
        notes=tuple(notes),
    )

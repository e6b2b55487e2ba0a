"""From the arguments of `fit` to a way of training, compiled and ready for the one loop."""

from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import optax

from nearhop.data.store import Store
from nearhop.errors import NearhopError
from nearhop.graph.graph import Graph
from nearhop.graph.validation import check_choice, check_count
from nearhop.kernels.dense import PRECISIONS
from nearhop.kernels.sweep import KERNELS
from nearhop.pool.settings import Pool
from nearhop.training.fixed import whole_graph_training
from nearhop.training.loop import Trainer
from nearhop.training.path_choice import MODES, TIMINGS
from nearhop.training.setup import Setup
from nearhop.training.step import State
from nearhop.training.task import Loss
from nearhop.training.tasks.posing import pose


@dataclass(frozen=True)
class Ready:
    """A run before its first epoch. `setup.model` is the model as the task needs it."""

    setup: Setup
    trainer: Trainer
    state: State


def get_ready(
    model: nn.Module,
    graph: Any,
    *,
    task: Any = "node",
    optimizer: optax.GradientTransformation | None = None,
    loss: Loss | None = None,
    seed: int = 0,
    kernel: str = "auto",
    prune: str = "auto",
    paths: str = "prepared",
    precision: str = "float32",
    sampler: Any = None,
    features: str = "auto",
    cache: str = "auto",
    cache_fraction: float | None = None,
    pool: Pool | None = None,
) -> Ready:
    """Check the arguments, which `fit` documents, and compile what it would run."""
    optimizer = optax.adam(0.01) if optimizer is None else optimizer
    pool = Pool() if pool is None else pool
    _check_types(model, graph, optimizer, loss, pool)
    check_count("seed", seed, least=0)
    if seed >= 2**32:
        raise NearhopError(f"seed is {seed}; give a whole number below 2**32")
    check_choice("kernel", kernel, KERNELS)
    check_choice("prune", prune, MODES)
    check_choice("paths", paths, TIMINGS)
    check_choice("precision", precision, PRECISIONS)
    model, graph, posed = pose(model, graph, task, loss)
    setup = Setup(model, posed, optimizer, seed, kernel, prune, paths, precision)
    with setup.products():
        return Ready(setup, *_way(setup, graph, sampler, features, cache, cache_fraction, pool))


def _way(
    setup: Setup,
    graph: Any,
    sampler: Any,
    features: str,
    cache: str,
    cache_fraction: float | None,
    pool: Pool,
) -> tuple[Trainer, State]:
    # Each is imported when chosen, so that no run waits for the libraries of another.
    if not isinstance(graph, Graph | Store):
        from nearhop.training.typed import typed_training

        return typed_training(setup, graph, sampler, features, cache, cache_fraction, pool)
    if sampler is not None:
        from nearhop.training.sampled import sampled_training

        return sampled_training(setup, graph, sampler, features, cache, cache_fraction, pool)
    check_full_graph(features, cache, cache_fraction, pool)
    if pool.devices > 1:
        from nearhop.training.pooled import pooled_training

        return pooled_training(setup, graph, pool)
    return whole_graph_training(setup, graph.graph() if isinstance(graph, Store) else graph)


def check_full_graph(features: str, cache: str, cache_fraction: float | None, pool: Pool) -> None:
    """Refuse the choices that mean something only with a sampler."""
    for name, value, usable in (
        ("features", features, ("auto", "pool" if pool.devices > 1 else "device")),
        ("cache", cache, ("auto", "none")),
        ("cache.fraction", cache_fraction, (None,)),
    ):
        if value not in usable:
            raise NearhopError(
                f"{name}={value} does not apply when the whole graph is trained at once on "
                f"{pool.devices} device(s); leave it out, or add sampler=neighbor"
            )


def _check_types(model: Any, graph: Any, optimizer: Any, loss: Any, pool: Any) -> None:
    is_graph = isinstance(graph, Graph | Store) or hasattr(graph, "labelled")
    for name, value, usable, wanted in (
        ("model", model, isinstance(model, nn.Module), "an instance of a Flax Linen module"),
        ("graph", graph, is_graph, "a Graph, as from load or from_jraph"),
        ("optimizer", optimizer, hasattr(optimizer, "init"), "one such as optax.adam(0.01)"),
        ("loss", loss, loss is None or callable(loss), "a function of (outputs, labels)"),
        ("pool", pool, isinstance(pool, Pool), "a nearhop.Pool(devices=N)"),
    ):
        if not usable:
            raise NearhopError(f"{name} is of type {type(value).__name__}; pass {wanted}")

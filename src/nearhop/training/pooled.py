"""Training on a whole graph that is shared among the devices of a pool."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
from jax.sharding import Mesh

from nearhop.data.store import Store
from nearhop.errors import NearhopError
from nearhop.graph.graph import Graph
from nearhop.graph.validation import check_count, check_graph
from nearhop.pool.holding import Holding, hold, partitioned
from nearhop.pool.layers import Layers
from nearhop.pool.mesh import own_devices, pool_mesh, spread
from nearhop.pool.plan import Plan
from nearhop.pool.settings import Pool
from nearhop.training.batch import declares_reach
from nearhop.training.fixed import first_states, fixed_batch_trainer
from nearhop.training.loop import Trainer
from nearhop.training.path_choice import Choice, choose, given_up, known_exact
from nearhop.training.pool_trial import pool_fault
from nearhop.training.pooled_batch import dealt, drawn, pooled_batch
from nearhop.training.pruned import Batches
from nearhop.training.setup import Setup
from nearhop.training.step import State


@dataclass(frozen=True)
class Planned:
    """A run on a pool, before anything is on a device.

    Attributes:
        batches: Its `training` and `evaluation` are functions of a device, which give NumPy arrays.
        plans: For each layer, in training.
    """

    batches: Batches
    plans: tuple[Plan, ...]


def pooled_training(setup: Setup, graph: Graph | Store, pool: Pool) -> tuple[Trainer, State]:
    """An epoch is one step on all of `graph`, pruned, with each node's rows on its owner."""
    mesh = pool_mesh(pool.devices)
    return pooled_trainer(setup, plan_training(setup, graph, pool, own_devices(mesh)), mesh)


def pooled_trainer(setup: Setup, planned: Planned, mesh: Mesh) -> tuple[Trainer, State]:
    """Put the batches on the devices, and compile."""
    parts: Any = planned.batches.training, planned.batches.evaluation
    training, evaluation = spread(mesh, lambda device: [part(device) for part in parts])
    batches = replace(planned.batches, training=training, evaluation=evaluation)
    start = first_states(setup, evaluation, mesh)
    state = start(setup.seed)
    trainer = fixed_batch_trainer(setup, batches, state, mesh)
    measured = trainer.measured() | balance(planned.plans)
    return replace(trainer, restart=start, measured=measured.copy), state


def plan_training(
    setup: Setup, graph: Graph | Store, pool: Pool, own: Sequence[int] | None = None
) -> Planned:
    """Plan for the process that has the devices `own`.

    Without `own` no device is needed: all are planned for, and the model is not tried on a pool.
    """
    _check(setup, graph)
    model, task, layers = setup.model, setup.task, max(setup.model.hops, 1)
    holding = hold(graph, pool, range(pool.devices) if own is None else own)
    choice = choose(model, task, lambda: holding.whole, layers, setup.prune, setup.paths)
    if own is not None and not known_exact(model):
        choice = _tried(setup, holding, pool, choice)
    stored = holding.owners is not None and choice.mode == "both"
    notes = ("The store's partition balances all edges, not the pruned ones.",) * stored
    holding = partitioned(holding, pool, choice.training if choice.mode == "both" else None)

    training = evaluation = Layers(holding, pool, layers, kernel=setup.kernel)
    if choice.training:
        training = replace(training, paths=choice.training, backward=choice.mode == "backward")
    if choice.evaluation:
        evaluation = replace(evaluation, paths=choice.evaluation)
    inputs = lru_cache(1)(Layers.inputs)  # so that two batches on one graph share its arrays
    learnt, tested = training.plans[-1].receivers, evaluation.plans[-1].receivers
    parts: Any = (
        pooled_batch(
            partial(inputs, training), learnt, task.train, task.train_labels, bool(task.draw)
        ),
        pooled_batch(partial(inputs, evaluation), tested, task.held_out),
    )
    collect = dealt(task.held_out, tested).collect
    batches = Batches(
        parts[0],
        parts[1],
        choice.mode,
        choice.kept,
        choice.notes + notes,
        partial(drawn, task),
        collect,
    )
    return Planned(batches, training.plans)


def balance(plans: tuple[Plan, ...]) -> dict[str, Any]:
    """What each device holds and works in training, as fields of a result."""
    edges = np.sum([plan.edges_per_device for plan in plans], 0)
    return {
        "nodes_per_device": plans[0].senders.counts.tolist(),
        "edges_per_device": edges.tolist(),
        "load_balance": float(edges.max() / edges.mean()) if edges.any() else 1.0,
    }


def _check(setup: Setup, graph: Graph | Store) -> None:
    if not declares_reach(setup.model):
        raise NearhopError(
            "a pool needs a model that declares `hops` and `couples_rows`; "
            "declare them, or use pool.devices=1"
        )
    check_count("the model's hops", setup.model.hops, least=0)
    if setup.paths != "prepared":
        raise NearhopError(
            "a pool plans its exchanges before the first step; use paths=prepared, or one device"
        )
    if isinstance(graph, Graph):
        check_graph(graph)


def _tried(setup: Setup, holding: Holding, pool: Pool, choice: Choice) -> Choice:
    """As much of `choice` as a trial finds to be exact."""
    attempt, fault = partial(pool_fault, setup, holding, pool), None
    if (choice.training or choice.evaluation) and not (fault := attempt(choice)):
        return choice
    if worse := attempt(Choice(choice.layers)):
        raise NearhopError(f"a pool cannot run this model, as {worse}; mend it, or use one device")
    return given_up(choice.layers, setup.prune, fault) if fault else choice

"""Project the epoch of a pool that is not there, from its real plan and one device's real work."""

import statistics
import time
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import jax
import numpy as np

from nearhop.data.store import Store
from nearhop.graph.graph import Graph
from nearhop.pool.alone import Alone
from nearhop.pool.cost import Fabric, network_seconds
from nearhop.pool.settings import Pool
from nearhop.pool.traffic import traffic
from nearhop.training.fixed import fixed_step
from nearhop.training.hoist import hoist
from nearhop.training.pooled import balance, plan_training
from nearhop.training.setup import Setup
from nearhop.training.step import initial_state

_STEPS = 8


@dataclass(frozen=True)
class Projection:
    """One training epoch. The other fields mean what they do in a run's result, and are exact.

    Attributes:
        epoch_seconds: The sum of the next two, as if nothing overlapped.
        compute_seconds: The step of the device with the most edges, timed alone on this machine.
        network_seconds: Its collectives, by `nearhop.pool.cost`.
    """

    devices: int
    epoch_seconds: float
    compute_seconds: float
    network_seconds: float
    exchanged_bytes_per_epoch: int
    allreduce_bytes_per_epoch: int
    load_balance: float


def project(setup: Setup, graph: Graph | Store, pool: Pool, fabric: Fabric) -> Projection:
    """For training on the whole of `graph`, on devices like the default one, joined by `fabric`."""
    model, task, devices = setup.model, setup.task, pool.devices
    planned = plan_training(setup, graph, pool)
    loads, part = balance(planned.plans), cast(Any, planned.batches.training)
    batch = jax.device_put(part(int(np.argmax(loads["edges_per_device"]))))
    start = Alone(partial(initial_state, model, task, setup.optimizer), devices)
    state = jax.jit(start)(batch, np.uint32(setup.seed))
    alone = Alone(partial(fixed_step, setup, planned.batches.in_step), devices)
    with setup.products():
        stepping = hoist(alone, batch, state)
    run, times = jax.jit(stepping.rest), []
    for _ in range(_STEPS):
        began = time.perf_counter()
        jax.block_until_ready(run(stepping.values, state))
        times.append(time.perf_counter() - began)
    compute = statistics.median(times[_STEPS // 2 :])
    collectives = alone.collectives(stepping.late)
    network, sent = network_seconds(collectives, devices, fabric), traffic(collectives, devices)
    return Projection(
        devices,
        compute + network,
        compute,
        network,
        sent["exchanged"],
        sent["allreduce"],
        loads["load_balance"],
    )

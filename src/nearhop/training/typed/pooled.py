"""Training on a typed graph that is shared among a pool's devices. A pair lives with its node."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import jax
import numpy as np

from nearhop.kernels.layout import group
from nearhop.paths.reach import Edges
from nearhop.pool.build import local_block
from nearhop.pool.mesh import AXIS
from nearhop.pool.partition import partition
from nearhop.pool.plan import Plan, plan
from nearhop.pool.settings import Pool
from nearhop.pool.shards import Shards, shards
from nearhop.training.batch import Batch
from nearhop.training.pooled import Planned
from nearhop.training.pooled_batch import dealt, pooled_batch
from nearhop.training.setup import Setup
from nearhop.training.typed.fixed import fixed_batches
from nearhop.training.typed.metapaths import Metapaths
from nearhop.training.typed.placement import Placement
from nearhop.training.typed.relations import Relations


def plan_typed(
    setup: Setup, source: Relations | Metapaths, pool: Pool, why: str | None
) -> tuple[Planned, dict[str, Any]]:
    """The plan, and what to add to its result. `why` is the answer of `why_unpruned`."""
    senders, receivers = source.links()
    _, offsets, neighbours, *_ = group(receivers, senders, source.nodes.count, "row")
    owners = partition(offsets, neighbours[: len(senders)], pool.devices, pool.partition)
    plans: dict[Callable[[int], Any], Plan] = {}

    def evenly(rows: int) -> Shards:
        return shards(np.arange(rows) // (rows // pool.devices), pool.devices)

    def link(senders: np.ndarray, receivers: np.ndarray, *counts: int) -> Callable[[int], Any]:
        """Device -> its block, which has no edge data."""
        edges = Edges(senders.astype("i4"), receivers.astype("i4"), np.zeros(len(senders), "i4"))
        found = plan(edges, evenly(counts[0]), evenly(counts[1]), pool.exchange)
        block = cache(partial(local_block, found, ids=np.zeros(1, np.int32), kernel=setup.kernel))
        plans[block] = found
        return block

    def on_device(batch: Batch, device: int) -> Any:
        def share(leaf: Any) -> Any:
            return leaf(device) if callable(leaf) else np.split(leaf, pool.devices)[device]

        return *jax.tree.map(share, (batch.x, batch.blocks)), None

    placement = Placement(setup.kernel, pool.devices, owners, AXIS, pooled=link)
    batches, parts = fixed_batches(setup, source, placement, why), list[Any]()
    for batch in (batches.training, batches.evaluation):
        outputs = evenly(batch.blocks[-1].num_receivers)
        parts.append(pooled_batch(partial(on_device, batch), outputs, batch.rows, batch.labels))
    used = tuple(plans[leaf] for leaf in jax.tree.leaves(batches.training.blocks) if callable(leaf))
    collect = dealt(batches.evaluation.rows, outputs).collect
    planned = replace(batches, training=parts[0], evaluation=parts[1], collect=collect)
    nodes = np.bincount(owners, minlength=pool.devices).tolist()
    return Planned(planned, used), {"nodes_per_device": nodes}

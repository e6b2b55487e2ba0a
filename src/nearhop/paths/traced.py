"""Paths found on the fly, inside a jitted step, for targets that change from step to step.

Shapes cannot depend on the targets, so every block keeps the whole graph's rows and capacity, and
only the edges are compacted. Nothing is sorted: dropping slots keeps a layout's order.
"""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from nearhop.errors import NearhopError
from nearhop.kernels.adjacency import Active, Adjacency
from nearhop.kernels.layout import Layout, from_rows, ungrouped
from nearhop.kernels.operator import aggregate
from nearhop.paths.paths import Paths


def on_the_fly(block: Adjacency, targets: Any, layers: int, forward: bool) -> Paths:
    """Prune the backward pass and, if `forward`, the forward one. Ids out of range are ignored."""
    targets, count = jnp.asarray(targets), block.num_receivers
    if targets.dtype == bool and targets.shape == (count,):
        needed, targets = targets, block.receiver_ids
    elif targets.ndim == 1 and jnp.issubdtype(targets.dtype, jnp.integer):
        needed = (
            jnp.zeros(count, bool).at[targets].set(True, mode="drop", wrap_negative_indices=False)
        )
    else:
        raise NearhopError("the targets must be a vector of node ids, or a boolean for each node")
    backwards, blocks, kept = block.reverse(), list[Adjacency](), list[Any]()
    receivers = ungrouped(block.by_receiver)[0], ungrouped(backwards.by_receiver)[1]
    for _ in range(layers):
        by_receiver, by_sender = (
            _keep(layout, needed.at[ends].get(mode="clip"))
            for layout, ends in zip(
                (block.by_receiver, backwards.by_receiver), receivers, strict=True
            )
        )
        active = Active(by_receiver, by_sender, needed)
        blocks.insert(0, replace(block, active=active, skips_forward=forward, partial=True))
        needed = needed | (aggregate(backwards, needed) > 0)
        kept.insert(0, [needed.mean(), by_receiver.offsets[-1] / max(block.num_edges, 1)])
    return Paths(tuple(blocks), block.sender_ids, targets, jnp.array(kept))


def _keep(layout: Layout, wanted: jax.Array) -> Layout:
    before = jnp.pad(wanted.cumsum(dtype=np.int32), (1, 0))
    places = jnp.where(wanted, before[:-1], len(wanted))
    every = jnp.arange(len(wanted), dtype=np.int32)
    slots = jnp.zeros_like(every).at[places].set(every, mode="drop", wrap_negative_indices=False)
    neighbours, edges = (
        jnp.take(array, slots, mode="clip") for array in (layout.neighbours, layout.edges)
    )
    return from_rows(jnp.asarray(layout.order), before[layout.offsets], neighbours, edges, "merge")

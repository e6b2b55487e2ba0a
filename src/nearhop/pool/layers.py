"""A model's inputs on a pool: each device's features, and its block for every layer."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import numpy as np

from nearhop.kernels.adjacency import Adjacency
from nearhop.kernels.layout import group
from nearhop.paths.reach import Edges, Reach
from nearhop.pool.block import PoolBlock
from nearhop.pool.build import local_block
from nearhop.pool.holding import Holding
from nearhop.pool.plan import Plan, plan
from nearhop.pool.settings import Pool
from nearhop.pool.shards import Shards, shards


@dataclass(frozen=True, eq=False)
class Layers:
    """The plans for `count` layers over a partitioned `holding`, found when first needed.

    Attributes:
        paths: What the layers need, if not the whole graph.
        backward: Whether only the backward pass keeps to `paths`.
    """

    holding: Holding
    pool: Pool
    count: int
    paths: Reach | None = None
    backward: bool = False
    kernel: str = "auto"

    @cached_property
    def plans(self) -> tuple[Plan, ...]:
        """A plan for each layer. Rows are ordered by hops, so each works on a shorter prefix."""
        if self.paths is None or self.backward:
            nodes = shards(self._owners, self.pool.devices)
            return (self._plan(self.holding.whole.edges, nodes, nodes),) * self.count
        needed, plans = self.paths.needed, list[Plan]()
        nodes = shards(self._owners, self.pool.devices, np.array(needed).sum(0, np.int16))
        for layer, edges in enumerate(self.paths.edges):
            if layer and np.array_equal(needed[layer - 1], needed[layer + 1]):
                plans.append(plans[-1])  # nothing more comes into reach
            else:
                plans.append(self._plan(edges, *map(nodes.prefix, needed[layer : layer + 2])))
        return tuple(plans)

    @cached_property
    def edge_rows(self) -> Shards:
        """Where each held edge's data lives: with its receiver."""
        whole = self.holding.whole
        table = shards(self._owners[whole.edges.receivers], self.pool.devices)
        return replace(table, counts=whole.share(table.counts[None]).sum(0))

    def inputs(self, device: int) -> tuple[Any, tuple[PoolBlock, ...], Any]:
        """The `x`, `blocks` and `edges` of `device`, in NumPy arrays."""
        holding, first = self.holding, self.plans[0].senders
        data = holding.edge_ids, holding.whole.weights, holding.edges
        ids, weights, edges = self.edge_rows.part(data, device)
        blocks: list[PoolBlock] = []
        for layer, planned in enumerate(self.plans):
            needed = None if self.paths is None else self.paths.needed[layer + 1]
            partial = needed is not None and not needed.all()
            if layer and planned is self.plans[layer - 1] and not (self.backward and partial):
                blocks.append(blocks[-1])
                continue
            block = local_block(planned, device, ids, needed if self.backward and partial else None)
            facts = planned.senders.part(holding.whole.nodes, device)
            blocks.append(
                replace(block, senders=facts, weights=weights, partial=partial, kernel=self.kernel)
            )
        if self.pool.exchange == "p3":
            blocks[0] = replace(blocks[0], topology=self._topology)
        return first.padded(holding.features(first.members(device))), tuple(blocks), edges

    @property
    def _owners(self) -> np.ndarray:
        assert self.holding.owners is not None
        return self.holding.owners

    def _plan(self, edges: Edges, senders: Shards, receivers: Shards) -> Plan:
        edges = edges._replace(ids=self.edge_rows.rows[edges.ids])
        return plan(edges, senders, receivers, self.pool.exchange, self.holding.whole.share)

    @cached_property
    def _topology(self) -> Adjacency:
        """The first layer's edges, between the senders of all devices."""
        whole, nodes, devices = self.holding.whole, self.plans[0].senders, self.pool.devices
        edges = whole.edges if self.paths is None or self.backward else self.paths.edges[0]
        tables = nodes.places, nodes.places, self.edge_rows.places
        senders, receivers, ids = (whole.share(t[at]) for t, at in zip(tables, edges, strict=True))
        facts = [nodes.part(whole.nodes, device) for device in range(devices)]
        return Adjacency(
            group(receivers, senders, devices * nodes.capacity, "auto", ids),
            group(senders, receivers, devices * nodes.capacity, "auto", ids),
            jax.tree.map(lambda *parts: np.concatenate(parts), *facts),
            devices * self.edge_rows.capacity,
            kernel=self.kernel,
        )

"""Sampled training on a pool: each device trains on its own share of every batch."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from nearhop.data.store import Store
from nearhop.errors import NearhopError
from nearhop.graph.graph import Graph
from nearhop.kernels.senders import Senders
from nearhop.pool.mesh import AXIS, on_each, spread
from nearhop.pool.partition import partition
from nearhop.pool.settings import Pool
from nearhop.sampling.blocks import Features
from nearhop.sampling.source import Source
from nearhop.training.batch import Batch, declares_reach
from nearhop.training.minibatches import Minibatch
from nearhop.training.sampled_step import SampledStep
from nearhop.training.setup import Setup
from nearhop.training.step import State


def check_pool(model: nn.Module, pool: Pool) -> None:
    if pool.exchange not in ("auto", "pull"):
        raise NearhopError(
            f"pool.exchange={pool.exchange} is for the whole graph, and a sampled batch pulls its "
            "rows; leave pool.exchange out"
        )
    if pool.devices > 1 and (not declares_reach(model) or model.couples_rows):
        raise NearhopError(
            "devices can share a sampled batch only if the model declares `hops` and "
            "`couples_rows = False`; use model.norm=layer in place of batch, or pool.devices=1"
        )


def owners_of(graph: Graph | Store, source: Source, pool: Pool) -> np.ndarray:
    """Each row's device."""
    kept = graph.owners(pool.devices, pool.partition) if isinstance(graph, Store) else None
    return partition(*source.topology[:2], pool.devices, pool.partition) if kept is None else kept


class PooledStep(SampledStep):
    """Batches and features are pooled, and every device has the whole state."""

    def __init__(self, setup: Setup, facts: Senders, mesh: Mesh) -> None:
        self._mesh = mesh
        super().__init__(setup, facts)

    def placed(self, shares: Sequence[Minibatch]) -> Minibatch:
        return spread(self._mesh, shares.__getitem__)

    def _everywhere(self, tree: Any) -> Any:
        return jax.device_put(jax.device_get(tree), NamedSharding(self._mesh, PartitionSpec()))

    def _batch(self, facts: Senders, batch: Minibatch, features: Features) -> Batch:
        return replace(super()._batch(facts, batch, features), axis=AXIS)

    def _step(self, facts: Senders, batch: Minibatch, features: Features, state: State) -> Any:
        step = super()._step

        def on_device(share: tuple[Minibatch, Features], facts: Senders, state: State) -> Any:
            return step(facts, *share, state)

        return on_each(on_device, self._mesh, pooled=False)((batch, features), facts, state)

"""Training on batches of sampled neighbourhoods, wherever their features live."""

from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.profiler import TraceAnnotation

from nearhop.cache.choice import check_settings, choose
from nearhop.cache.feeds import Feed, Fetched, Uncached, feed_of
from nearhop.cache.ranking import static_rows
from nearhop.data.store import Store
from nearhop.errors import NearhopError
from nearhop.graph.graph import Graph
from nearhop.graph.validation import check_count
from nearhop.pool.feed import PooledFeed
from nearhop.pool.mesh import pool_mesh
from nearhop.pool.settings import Pool
from nearhop.pool.traffic import traffic
from nearhop.sampling.prefetch import THREADS, prefetched
from nearhop.sampling.settings import Neighbors
from nearhop.sampling.source import source_of
from nearhop.training.batch import declares_hops
from nearhop.training.held_out import HeldOut
from nearhop.training.loop import Trainer
from nearhop.training.minibatches import Minibatch, Minibatches
from nearhop.training.sampled_pool import PooledStep, check_pool, owners_of
from nearhop.training.sampled_step import SampledStep
from nearhop.training.separable import probe_of, separable_layers
from nearhop.training.setup import Setup
from nearhop.training.step import State


def sampled_training(
    setup: Setup,
    graph: Graph | Store,
    sampler: Neighbors,
    features: str,
    cache: str,
    cache_fraction: float | None,
    pool: Pool,
) -> tuple[Trainer, State]:
    """An epoch is a step for each batch. Evaluation is exact."""
    model, task, stored = setup.model, setup.task, isinstance(graph, Store)
    if not isinstance(sampler, Neighbors):
        raise NearhopError(
            f"sampler is {sampler!r}; pass nearhop.Neighbors(fanout, batch), or None for the "
            "whole graph"
        )
    check_settings(features, cache, cache_fraction, stored, pool.devices)
    if declares_hops(model):
        check_count("the model's hops", model.hops, least=0)
    fanout = sampler.fanout_for(model.hops if declares_hops(model) else None)
    pooled = pool.devices > 1 or features == "pool"
    if pooled:
        check_pool(model, pool)
        mesh = pool_mesh(pool.devices)
    source = source_of(graph)
    owners = owners_of(graph, source, pool) if pooled else None
    batches = Minibatches(source, task, fanout, sampler.batch, setup.seed, pool.devices, owners)
    rows = batches.capacities[batches.batch].nodes[-1]
    choice = choose(features, cache, cache_fraction, stored, pool.devices, source.x, rows)

    train = source.row_of[task.train]
    ranked = partial(static_rows, source.sampler, choice, fanout, batches.batch / len(train))
    feed: Feed
    if owners is None:
        feed, step = feed_of(source, choice, ranked(train), rows), SampledStep(setup, source.facts)
    else:
        homes = owners[train.reshape(len(train), -1)[:, 0]]
        static = [ranked(train[homes == d], owners == d) for d in range(pool.devices)]
        feed = PooledFeed(source.x, mesh, owners, static, choice.reuse, rows)
        step = PooledStep(setup, source.facts, mesh)
    shares = [*map(batches.like, batches.capacities.values())]
    state = step.initial_state(shares[0], Uncached(source.x, 1).like(shares[0].sample.nodes))
    for share in shares:
        batch = step.placed([share] * pool.devices)
        step.compiled(batch, feed.like(batch.sample.nodes), state)

    variables = jax.device_get(state.variables)
    layers, obstacle = separable_layers(model, variables, probe_of(graph), setup.kernel)
    evaluate = HeldOut(setup, source, layers, len(fanout), choice.features == "store")
    notes = [
        f"Sampled {batches.steps:,} batch{'es' * (batches.steps > 1)} an epoch, with fan-out "
        f"{','.join(map(str, fanout))}, features={choice.features} and cache={choice.cache}"
        + f" ({feed.static:,} static rows)" * bool(choice.static)
        + "."
    ]
    if not layers:
        notes.append(f"Evaluated the model with all its neighbours at once, since {obstacle}.")
    if setup.prune not in ("auto", "none"):
        notes.append(f"prune={setup.prune} has no effect: all of a batch reaches its loss.")
    epochs = _Epochs(batches, feed, step)

    def between_devices() -> dict[str, int]:
        summed = traffic(step.jaxpr.eqns, pool.devices)["allreduce"] * batches.steps
        return {"exchanged_bytes_per_epoch": epochs.bytes, "allreduce_bytes_per_epoch": summed}

    def measured() -> dict[str, Any]:
        return {
            "features_home": choice.features,
            "cache": choice.cache,
            "cached_rows": feed.static,
            "batch_rows": rows,
            "steps_per_epoch": batches.steps,
            "transferred_bytes_per_epoch": epochs.bytes,
            "cache_hit_ratio": 1 - epochs.missing / max(epochs.needed, 1),
            "device_bytes": step.device_bytes(),
        } | (between_devices() if pooled else {})

    return Trainer(epochs.run, evaluate, step.kernels, "none", {}, tuple(notes), measured), state


@dataclass(eq=False)
class _Epochs:
    """Three stages that overlap: sampling, fetching rows, and the step.

    Attributes:
        needed, missing, bytes: Feature rows in the last epoch, those fetched, and their size.
    """

    batches: Minibatches
    feed: Feed
    step: SampledStep
    needed: int = 0
    missing: int = 0
    bytes: int = 0

    def run(self, state: State) -> tuple[State, Any]:
        self.needed = self.missing = self.bytes = 0
        losses, counts = list[jax.Array](), []
        jobs = self.batches.rest_of_epoch(int(state.step))
        with (
            closing(prefetched(self._sample, jobs, THREADS)) as sampled,
            closing(prefetched(self._fetch, sampled, 1)) as fetched,
        ):
            for batch, rows, examples, needed in fetched:
                with TraceAnnotation("transfer"):
                    features = rows.deliver()
                state, loss = self.step(batch, features, state)
                # One step may queue behind the one that runs. More would only hold more memory.
                jax.block_until_ready(losses[-1:])
                losses.append(loss)
                counts.append(examples)
                self.needed += needed
                self.missing += rows.missing
                self.bytes += rows.bytes
        return state, np.average(np.float64(jax.device_get(losses)), weights=counts)

    def _sample(self, job: tuple[int, np.ndarray]) -> list[Minibatch]:
        with TraceAnnotation("subgraph_build"):
            return self.batches(*job)

    def _fetch(self, shares: list[Minibatch]) -> tuple[Minibatch, Fetched, int, int]:
        with TraceAnnotation("transfer"):
            rows = self.feed.fetch([share.sample for share in shares])
            examples = sum(int(share.live.sum()) for share in shares)
            needed = sum(int(share.sample.reached) for share in shares)
            return self.step.placed(shares), rows, examples, needed

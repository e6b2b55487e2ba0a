"""From a typed graph and the arguments of `fit` to a way of training."""

import time
from dataclasses import replace
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from flax.traverse_util import flatten_dict

from nearhop.errors import NearhopError
from nearhop.graph.typed import TypedGraph, check_typed
from nearhop.pool.settings import Pool
from nearhop.sampling.settings import Neighbors
from nearhop.training.batch import Batch, apply_model
from nearhop.training.loop import Trainer
from nearhop.training.setup import Setup
from nearhop.training.step import State
from nearhop.training.typed.fixed import fixed_batches, for_inference, one_device, why_unpruned
from nearhop.training.typed.metapaths import Metapaths, build_metapaths
from nearhop.training.typed.placement import Placement
from nearhop.training.typed.relations import Relations, stack_relations
from nearhop.training.ways import check_full_graph


def typed_training(
    setup: Setup,
    graph: TypedGraph,
    sampler: Any,
    features: str,
    cache: str,
    cache_fraction: float | None,
    pool: Pool,
) -> tuple[Trainer, State]:
    """Its trainer measures `subgraph_seconds`: the host's time to make what every epoch reads."""
    if sampler is None:
        check_full_graph(features, cache, cache_fraction, pool)
    else:
        _check_sampled(setup.model, sampler, features, cache, cache_fraction, pool)
    if pool.devices > 1 and pool.exchange == "p3":
        raise NearhopError(
            "pool.exchange=p3 splits one table of features by column, and a typed graph has a "
            "table for each type; use auto, pull or push"
        )
    why, start = why_unpruned(setup), time.perf_counter()
    source, sizes = subgraphs(setup.model, graph), dict[str, Any]()
    # Each is imported when chosen, so that no run waits for the libraries of another.
    if sampler is not None and isinstance(source, Relations):
        from nearhop.training.typed.sampled import sampled_relations

        compiled = partial(sampled_relations, setup, source, sampler)
    elif pool.devices > 1:
        from nearhop.pool.mesh import pool_mesh
        from nearhop.training.pooled import pooled_trainer
        from nearhop.training.typed.pooled import plan_typed

        mesh = pool_mesh(pool.devices)
        planned, sizes = plan_typed(setup, source, pool, why)
        compiled = partial(pooled_trainer, setup, planned, mesh)
    else:
        batches = fixed_batches(setup, source, Placement(setup.kernel), why)
        compiled = partial(one_device, setup, batches)
    sizes["subgraph_seconds"] = time.perf_counter() - start
    trainer, state = compiled()
    if isinstance(source, Metapaths):
        sizes["metapath_edges"] = sum(len(built.senders) for built in source.built)
    return replace(trainer, measured=lambda: trainer.measured() | sizes), state


def typed_outputs(
    model: nn.Module, variables: Any, graph: TypedGraph, *, kernel: str = "auto"
) -> np.ndarray:
    """The outputs in evaluation of a model that `fit` trained, a row for each target node."""
    check_typed(graph)
    source = subgraphs(model, graph)
    schemas = flatten_dict(variables.get("graph", {})).values()
    if any(int(schema) != source.nodes.schema for schema in schemas):
        raise NearhopError(
            "the model was trained on other node types, relations or widths; give a graph with "
            "the same ones in the same order, and the same nodes where they have no features"
        )

    def forward(variables: Any, batch: Batch) -> jax.Array:
        return apply_model(model, variables, batch, train=False)[0]

    batch = for_inference(model, source, Placement(kernel))
    return np.asarray(jax.jit(forward)(variables, batch))


def subgraphs(model: Any, graph: TypedGraph) -> Relations | Metapaths:
    """What the model `reads` of the graph."""
    reads = getattr(model, "reads", None)
    if reads in ("subgraphs", "instances"):
        return build_metapaths(graph, model)
    if reads != "relations":
        raise NearhopError(
            f"{type(model).__name__} reads one type of node, and this graph has types; "
            "use model=rgcn, han or magnn"
        )
    return stack_relations(graph, model.inputs)


def _check_sampled(
    model: Any, sampler: Any, features: str, cache: str, fraction: float | None, pool: Pool
) -> None:
    if not isinstance(sampler, Neighbors):
        raise NearhopError(
            f"sampler is {sampler!r}; pass nearhop.Neighbors(fanout, batch), or None"
        )
    if getattr(model, "reads", None) != "relations":
        raise NearhopError(
            f"{type(model).__name__} cannot be sampled on a typed graph, as HAN and MAGNN take a "
            "mean over all nodes; use sampler=full, or model=rgcn"
        )
    for name, value, usable in (
        ("features", features, ("auto", "host")),
        ("cache", cache, ("auto", "none")),
        ("cache.fraction", fraction, (None,)),
        ("pool.devices", pool.devices, (1,)),
    ):
        if value not in usable:
            raise NearhopError(
                f"a typed graph is sampled on one device, from features on the host, with no "
                f"cache; leave {name}={value} out, or use sampler=full"
            )

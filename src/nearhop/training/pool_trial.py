"""Try a model on a pool and on one device. The real graph may not fit, so one is made up."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from nearhop.errors import NearhopError
from nearhop.graph.graph import Graph
from nearhop.paths.reach import reach
from nearhop.pool.holding import Holding, hold
from nearhop.pool.layers import Layers
from nearhop.pool.mesh import AXIS, on_each, pool_mesh, spread
from nearhop.pool.settings import Pool
from nearhop.training.agreement import fault, generic, probe
from nearhop.training.batch import Batch, take_rows, whole_graph
from nearhop.training.path_choice import Choice
from nearhop.training.pooled_batch import dealt, pooled_batch
from nearhop.training.setup import Setup
from nearhop.training.step import initial_state

_NODES, _EDGES = 61, 80


class _Squares:
    """As much of a task as a trial needs."""

    read = staticmethod(take_rows)

    def check_outputs(self, outputs: Any, rows: int) -> None: ...

    def loss(self, outputs: jax.Array, labels: Any, live: Any) -> jax.Array:
        return (jnp.square(outputs).sum(1) * (1 if live is None else live)).sum()


def pool_fault(setup: Setup, real: Holding, pool: Pool, choice: Choice) -> str | None:
    """What goes wrong on the pool, pruned as `choice` is, or None."""
    model, graph, mesh = setup.model, _stand_in(real), pool_mesh(pool.devices)
    task: Any = _Squares()
    pruned = bool(choice.training or choice.evaluation)
    targets = np.arange(0, graph.num_nodes, 8 if pruned else 1, dtype=np.int32)
    holding = replace(hold(graph, pool, []), owners=np.arange(graph.num_nodes) % pool.devices)
    coupled = choice.layers if model.couples_rows and not choice.training else choice.coupled
    paths = reach(holding.whole, targets, choice.layers, coupled) if pruned else None
    layers = Layers(holding, pool, choice.layers, paths, choice.mode == "backward", setup.kernel)
    outputs = layers.plans[-1].receivers
    run = partial(probe, model, task, gradients=True)

    def on_device(batch: Batch, params: Any, state: Any) -> dict[str, Any]:
        found = run(batch, params, state)
        found["outputs"] = jax.lax.all_gather(found["outputs"], AXIS)
        return found | {"gradients": jax.lax.psum(found["gradients"], AXIS)}

    def on_pool() -> dict[str, Any]:
        batch = spread(mesh, pooled_batch(layers.inputs, outputs, targets, targets))
        traced = jax.jit(on_each(on_device, mesh, pooled=False)).trace(batch, params, state)
        if pool.exchange == "p3" and "reduce_scatter" not in str(traced.jaxpr):
            raise NearhopError("p3 splits the first block's `project` or `transform`; call one")
        found = traced.lower().compile()(batch, params, state)
        return found | {"outputs": dealt(targets, outputs).collect(found["outputs"])}

    whole = replace(whole_graph(model, graph, setup.kernel), rows=targets, labels=targets)
    try:
        start = jax.jit(partial(initial_state, model, task, setup.optimizer))
        state = jax.device_get(start(whole, np.uint32(0)))
        params = generic(state.params)
        expected = jax.jit(run)(whole, params, state)
    except Exception as error:
        return f"it fails on a part of the graph ({' '.join(str(error).split())})"
    return fault(expected, on_pool, "when pruned" if pruned else "on several devices")


def _stand_in(real: Holding) -> Graph:
    """Random edges among the first nodes, with real features. Every process makes the same."""
    rng, nodes = np.random.default_rng(0), min(_NODES, len(real.whole.order))
    senders, receivers = rng.integers(0, nodes, (2, _EDGES))

    def some(rows: Any) -> np.ndarray:
        rows = real.whole.share(np.asarray(rows)[:_EDGES])
        return np.resize(rows, (_EDGES, *rows.shape[1:]))

    edges, weights = jax.tree.map(some, (real.edges, real.whole.weights))
    x = real.features(np.arange(nodes))
    return Graph(senders, receivers, nodes, x, edges=edges, weights=jax.tree.map(abs, weights))

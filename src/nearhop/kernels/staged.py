"""Run a traced message in its three stages: on the nodes, over the edges, on the receivers."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from nearhop.kernels import passes
from nearhop.kernels.dataflow import RECEIVER, SENDER, SHARED, Dataflow, Node, evaluate, walk
from nearhop.kernels.derivative import EdgeLoop, Side, run_loop
from nearhop.kernels.message import Traced
from nearhop.kernels.passes.fuse import Stages, fuse
from nearhop.kernels.passes.nodes import home


def optimise(flow: Dataflow) -> Stages:
    return fuse(reduce(lambda graph, rewrite: rewrite(graph), passes.PASSES, flow))


class Pass(NamedTuple):
    """How a block runs an edge loop.

    Attributes:
        run: The loop's operands -> its results.
        used: SENDER or RECEIVER -> which rows have an edge, or None if there are no gradients.
    """

    run: Callable[[list[jax.Array]], list[jax.Array]]
    used: Callable[[str], Any]


def local_pass(loop: EdgeLoop, sides: dict[str, Side]) -> Pass:
    def used(end: str) -> jax.Array | None:
        layout, loops, _ = sides[end]
        if layout is None:
            return None
        return (layout.counts() > 0) | (loops[:, 0] >= 0 if loop.loops else False)

    return Pass(partial(run_loop, loop, sides), used)


def run_stages(traced: Traced, stages: Stages, edges: Pass) -> Any:
    """The message's results. `edges` runs `stages.loop`."""
    has_edges = cache(edges.used)

    @cache
    def safe(node: Node) -> jax.Array:
        # The edge loop never reads a row that has no edge. Work moved out of the loop does, and
        # a NaN made there would spread through the gradient; so such rows borrow another's value.
        array, end = traced.arrays[node], node.params["scope"]
        if not array.size or jnp.issubdtype(array.dtype, jax.dtypes.prng_key):
            return array
        if has_edges(SENDER) is None:
            return array
        if end == SHARED:  # with no edge at all, there is no row to borrow
            works = has_edges(RECEIVER).any() | has_edges(SENDER).any()
            return jnp.where(works, array, jax.lax.stop_gradient(array))
        spare = jax.lax.stop_gradient(array[jnp.argmax(has_edges(end))])
        return _where_rows(has_edges(end), array, spare)

    def compute(
        nodes: Sequence[Node], end: str, known: Mapping[Node, jax.Array]
    ) -> list[jax.Array]:
        inputs = [node for node in walk(nodes, known.__contains__) if node.op == "input"]
        keys, arrays = [*known, *inputs], [*known.values(), *map(safe, inputs)]

        def one_row(*values: jax.Array) -> list[jax.Array]:
            return evaluate(nodes, dict(zip(keys, values, strict=True)))

        if end == SHARED:
            return one_row(*arrays)
        return jax.vmap(one_row, [None if home(key) == SHARED else 0 for key in keys])(*arrays)

    values = dict(traced.arrays)
    for end in (SHARED, SENDER, RECEIVER):
        if hoisted := [n for n in stages.before if n.op != "input" and home(n) == end]:
            values.update(zip(hoisted, compute(hoisted, end, {}), strict=True))
    results = edges.run([values[node] for node in stages.before])
    reduced = dict(zip(stages.reductions, results, strict=True))
    if later := [node for node in stages.after if node not in reduced]:
        for node, value in zip(later, compute(later, RECEIVER, dict(reduced)), strict=True):
            reduced[node] = _where_rows(has_edges(RECEIVER), value, jnp.zeros((), value.dtype))
    outputs = zip(stages.after, traced.dtypes, strict=True)
    return traced.tree.unflatten([reduced[node].astype(dtype) for node, dtype in outputs])


def _where_rows(mask: jax.Array, rows: jax.Array, other: jax.Array) -> jax.Array:
    return jnp.where(mask.reshape(-1, *[1] * (rows.ndim - 1)), rows, other)

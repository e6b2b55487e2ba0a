"""A differentiable pass over a block's edges.

The backward pass stores no message. On each edge it computes the message again, applies the
reducer's adjoint, and pulls that back through the message with `jax.vjp`. One sweep by sender sums
the senders' cotangents, and one by receiver the receivers'. The cotangents of edge data and of
shared values ride along with one of them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from nearhop.errors import NearhopError
from nearhop.kernels import sweep
from nearhop.kernels.dataflow import EDGE, RECEIVER, SENDER, SHARED, Dataflow, new_input, trace
from nearhop.kernels.passes.simplify import simplify
from nearhop.kernels.passes.widen import widen
from nearhop.kernels.reducers import SUM, Reducer, accumulator
from nearhop.kernels.spec import NEIGHBOUR, ROW, Sweep


class Side(NamedTuple):
    """The edges grouped by one of their ends, and the self loops to add (see `Sweep`).

    The backward pass visits only `active`, if that is given. A block with no gradients has no
    layout by sender.
    """

    layout: Any
    loops: jax.Array
    active: "Side | None" = None


@dataclass(frozen=True)
class EdgeLoop:
    """`flow` on each edge, reduced at the receivers, or kept for each edge if `reducer` is None."""

    flow: Dataflow
    reducer: Reducer | None
    edges: int
    kernel: str
    loops: bool
    drop: bool

    def message(self, *values: jax.Array) -> list[jax.Array]:
        if self.reducer is None or not self.reducer.compares:
            return self.flow(*values)
        # Fenced off, the message is rounded alike wherever XLA computes it, so ties stay ties.
        fence = jax.lax.optimization_barrier
        return [fence(value) for value in self.flow(*map(fence, values))]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Residuals:
    sides: dict[str, Side]
    operands: list[jax.Array]
    results: list[jax.Array]
    saved: list[jax.Array]
    wanted: tuple[int, ...] = field(metadata={"static": True})


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def run_loop(loop: EdgeLoop, sides: dict[str, Side], operands: list[jax.Array]) -> list[jax.Array]:
    """Run `loop` on an array for each input of its flow. `sides` has a RECEIVER and a SENDER."""
    return _run(loop, _forward_sweep(loop, False), sides[RECEIVER], operands)


def _forward(loop: EdgeLoop, sides: Any, operands: Any) -> tuple[list[jax.Array], _Residuals]:
    wanted = tuple(
        i
        for i, operand in enumerate(operands)
        if operand.perturbed and jnp.issubdtype(operand.value.dtype, jnp.floating)
    )
    sides, operands = jax.custom_derivatives.custom_vjp_primal_tree_values((sides, operands))
    outputs = _run(loop, _forward_sweep(loop, True), sides[RECEIVER], operands)
    count = len(_forward_sweep(loop, False)[0].results(0, 0))
    return outputs[:count], _Residuals(sides, operands, outputs[:count], outputs[count:], wanted)


def _backward(loop: EdgeLoop, kept: _Residuals, cotangents: list[Any]) -> tuple[None, list[Any]]:
    cotangents = [
        jnp.zeros_like(result) if isinstance(g, jax.custom_derivatives.SymbolicZero) else g
        for g, result in zip(cotangents, kept.results, strict=True)
    ]
    reducer = loop.reducer or SUM
    prepared = jax.vmap(reducer.prepare)(cotangents, kept.results, kept.saved)
    leaves, tree = jax.tree.flatten(prepared)
    rows = tuple(jax.ShapeDtypeStruct(leaf.shape[1:], leaf.dtype) for leaf in leaves)
    gradients: list[Any] = [None] * len(kept.operands)
    for by, wanted in _divide(loop.flow, kept.wanted).items():
        plan = _backward_sweep(loop, by, wanted, tree, rows)
        side = kept.sides[by]
        if side.layout is None:
            raise NearhopError("this block was made for inference, and has no gradients")
        outputs = _run(loop, plan, side.active or side, [*kept.operands, *leaves])
        for i, gradient in zip(wanted, outputs, strict=True):
            gradients[i] = gradient.astype(kept.operands[i].dtype)
    return None, gradients


run_loop.defvjp(_forward, _backward, symbolic_zeros=True)

_Plan = tuple[Sweep, tuple[int, ...]]
"""A sweep, and the positions of the operands that it reads."""


def _run(loop: EdgeLoop, plan: _Plan, side: Side, operands: Sequence[jax.Array]) -> list[jax.Array]:
    read = [operands[i] for i in plan[1]]
    return sweep.run(plan[0], side.layout, side.loops, read, loop.edges, loop.kernel)


def _divide(flow: Dataflow, wanted: tuple[int, ...]) -> dict[str, tuple[int, ...]]:
    """The inputs whose cotangents each backward sweep yields, in the order of its outputs."""
    of = {
        scope: tuple(i for i in wanted if scope in flow.inputs[i].scopes)
        for scope in (SENDER, RECEIVER, EDGE, SHARED)
    }
    sweeps = {SENDER: of[SENDER], RECEIVER: of[RECEIVER]}
    sweeps[SENDER if of[SENDER] and not of[RECEIVER] else RECEIVER] += of[EDGE] + of[SHARED]
    return {by: inputs for by, inputs in sweeps.items() if inputs}


@lru_cache(256)
def _forward_sweep(loop: EdgeLoop, save: bool) -> _Plan:
    flow, read = _oriented(loop.message, loop.flow.inputs, RECEIVER)
    count = len(flow.outputs)
    reduced, mapped = (count, 0) if loop.reducer else (0, count)
    return Sweep(flow, loop.reducer or SUM, reduced, mapped, save, loop.loops, loop.drop), read


@lru_cache(256)
def _backward_sweep(
    loop: EdgeLoop, by: str, wanted: tuple[int, ...], tree: Any, rows: Any
) -> _Plan:
    count = len(loop.flow.inputs)

    def pull_back(*values: jax.Array) -> list[jax.Array]:
        def of_wanted(*chosen: jax.Array) -> list[jax.Array]:
            replaced = dict(zip(wanted, chosen, strict=True))
            return loop.flow(*(replaced.get(i, values[i]) for i in range(count)))

        message = loop.message(*values[:count])
        cotangents = (loop.reducer or SUM).adjoint(message, tree.unflatten(values[count:]))
        cotangents = [
            g if jnp.issubdtype(m.dtype, jnp.floating) else jnp.zeros(m.shape, jax.dtypes.float0)
            for g, m in zip(cotangents, message, strict=True)
        ]
        gradients = jax.vjp(of_wanted, *(values[i] for i in wanted))[1](cotangents)
        return [g.astype(accumulator(g.dtype)) for g in gradients]

    extra = (new_input(RECEIVER if loop.reducer else EDGE, row) for row in rows)
    flow, read = _oriented(pull_back, (*loop.flow.inputs, *extra), by)
    scopes = [loop.flow.inputs[i].params["scope"] for i in wanted]
    plan = Sweep(flow, SUM, scopes.count(by), scopes.count(EDGE), False, loop.loops, loop.drop)
    return plan, read


def _oriented(
    function: Callable[..., list[jax.Array]], inputs: Sequence[Any], by: str
) -> tuple[Dataflow, tuple[int, ...]]:
    """`function` as a flow whose rows are the ends named `by`, and the inputs that it reads."""
    names = {SENDER: NEIGHBOUR, RECEIVER: NEIGHBOUR, by: ROW, EDGE: EDGE, SHARED: SHARED}
    nodes = tuple(replace(node, params={"scope": names[node.params["scope"]]}) for node in inputs)
    flow = simplify(Dataflow(nodes, tuple(trace(function, *nodes))))
    return widen(flow), tuple(nodes.index(node) for node in flow.inputs)

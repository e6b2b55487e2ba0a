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
import numpy as np

from nearhop.errors import NearhopError
from nearhop.kernels import sweep
from nearhop.kernels.dataflow import EDGE, RECEIVER, SENDER, SHARED, Dataflow, new_input, trace
from nearhop.kernels.passes.simplify import simplify
from nearhop.kernels.passes.widen import widen
from nearhop.kernels.reducers import SUM, Reducer, accumulator
from nearhop.kernels.spec import NEIGHBOUR, RESULTS, ROW, SAVED, STATES, Sweep

NO_LOOPS = np.full((1, 2), -1, np.int32)


class Side(NamedTuple):
    """The edges grouped by one of their ends, and the self loops to add (see `Sweep`).

    The backward pass visits only `active`, if that is given. A block with no gradients has no
    layout by sender.
    """

    layout: Any
    loops: Any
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

    @property
    def yields(self) -> str:
        """What its results have a row for."""
        return RECEIVER if self.reducer else EDGE

    def message(self, *values: jax.Array) -> list[jax.Array]:
        if self.reducer is None or not self.reducer.compares:
            return self.flow(*values)
        # Fenced off, the message is rounded alike wherever XLA computes it, so ties stay ties.
        fence = jax.lax.optimization_barrier
        return [fence(value) for value in self.flow(*map(fence, values))]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Residuals:
    """What the backward pass keeps. `wanted` are the operands whose cotangents it must give."""

    sides: dict[str, Side]
    operands: list[jax.Array]
    results: list[jax.Array]
    saved: list[jax.Array]
    wanted: tuple[int, ...] = field(metadata={"static": True})

    def prepare(self, loop: EdgeLoop, cotangents: list[Any]) -> Any:
        """What the reducer's adjoint needs, with a row for each row of the results."""
        cotangents = [
            jnp.zeros_like(result) if isinstance(g, jax.custom_derivatives.SymbolicZero) else g
            for g, result in zip(cotangents, self.results, strict=True)
        ]
        return jax.vmap((loop.reducer or SUM).prepare)(cotangents, self.results, self.saved)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def run_loop(loop: EdgeLoop, sides: dict[str, Side], operands: list[jax.Array]) -> list[jax.Array]:
    """Run `loop` on an array for each input of its flow. `sides` has a RECEIVER and a SENDER."""
    return _run(loop, _forward_sweep(loop, RESULTS), sides[RECEIVER], operands)


def states(loop: EdgeLoop, side: Side, operands: Sequence[jax.Array]) -> Any:
    """Each receiver's state, to be merged with those from other edges. It has no derivative."""
    plan = _forward_sweep(loop, STATES)
    outputs = _run(loop, plan, side, operands)
    return (
        jax.tree.unflatten(jax.tree.structure(plan[0].state), outputs) if loop.reducer else outputs
    )


def state_rows(loop: EdgeLoop) -> list[jax.ShapeDtypeStruct]:
    """One row of each array of `states`."""
    results = _forward_sweep(loop, STATES)[0].results(0, 0)
    return [jax.ShapeDtypeStruct(result.shape[1:], result.dtype) for result in results]


def perturbed(operands: Sequence[Any]) -> tuple[int, ...]:
    """Which operands of a `custom_vjp` with symbolic zeros need a cotangent."""
    return tuple(
        i
        for i, operand in enumerate(operands)
        if operand.perturbed and jnp.issubdtype(operand.value.dtype, jnp.floating)
    )


def pull_back(
    loop: EdgeLoop,
    sides: dict[str, Side],
    operands: Sequence[jax.Array],
    wanted: tuple[int, ...],
    prepared: Any,
) -> dict[int, jax.Array]:
    """What the edges of `sides` add to the cotangent of each `wanted` operand."""
    leaves, tree = jax.tree.flatten(prepared)
    rows = tuple(jax.ShapeDtypeStruct(leaf.shape[1:], leaf.dtype) for leaf in leaves)
    gradients: dict[int, jax.Array] = {}
    for by, inputs in _divide(loop.flow, wanted).items():
        plan = _backward_sweep(loop, by, inputs, tree, rows)
        side = sides[by]
        if side.layout is None:
            raise NearhopError("this block was made for inference, and has no gradients")
        outputs = _run(loop, plan, side.active or side, [*operands, *leaves])
        gradients.update(zip(inputs, outputs, strict=True))
    return gradients


def as_operands(gradients: dict[int, jax.Array], operands: Sequence[jax.Array]) -> list[Any]:
    """A cotangent of each operand's type, or None."""
    return [
        gradients[i].astype(a.dtype) if i in gradients else None for i, a in enumerate(operands)
    ]


def _forward(loop: EdgeLoop, sides: Any, operands: Any) -> tuple[list[jax.Array], Residuals]:
    wanted = perturbed(operands)
    sides, operands = jax.custom_derivatives.custom_vjp_primal_tree_values((sides, operands))
    outputs = _run(loop, _forward_sweep(loop, SAVED), sides[RECEIVER], operands)
    count = len(_forward_sweep(loop, RESULTS)[0].results(0, 0))
    return outputs[:count], Residuals(sides, operands, outputs[:count], outputs[count:], wanted)


def _backward(loop: EdgeLoop, kept: Residuals, cotangents: list[Any]) -> tuple[None, list[Any]]:
    prepared = kept.prepare(loop, cotangents)
    gradients = pull_back(loop, kept.sides, kept.operands, kept.wanted, prepared)
    return None, as_operands(gradients, kept.operands)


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
def _forward_sweep(loop: EdgeLoop, gives: str) -> _Plan:
    flow, read = _oriented(loop.message, loop.flow.inputs, RECEIVER)
    count = len(flow.outputs)
    reduced, mapped = (count, 0) if loop.reducer else (0, count)
    return Sweep(flow, loop.reducer or SUM, reduced, mapped, gives, loop.loops, loop.drop), read


@lru_cache(256)
def _backward_sweep(
    loop: EdgeLoop, by: str, wanted: tuple[int, ...], tree: Any, rows: Any
) -> _Plan:
    count = len(loop.flow.inputs)

    def on_edge(*values: jax.Array) -> list[jax.Array]:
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

    extra = (new_input(loop.yields, row) for row in rows)
    flow, read = _oriented(on_edge, (*loop.flow.inputs, *extra), by)
    scopes = [loop.flow.inputs[i].params["scope"] for i in wanted]
    plan = Sweep(flow, SUM, scopes.count(by), scopes.count(EDGE), RESULTS, loop.loops, loop.drop)
    return plan, read


def _oriented(
    function: Callable[..., list[jax.Array]], inputs: Sequence[Any], by: str
) -> tuple[Dataflow, tuple[int, ...]]:
    """`function` as a flow whose rows are the ends named `by`, and the inputs that it reads."""
    names = {SENDER: NEIGHBOUR, RECEIVER: NEIGHBOUR, by: ROW, EDGE: EDGE, SHARED: SHARED}
    nodes = tuple(replace(node, params={"scope": names[node.params["scope"]]}) for node in inputs)
    flow = simplify(Dataflow(nodes, tuple(trace(function, *nodes))))
    return widen(flow), tuple(nodes.index(node) for node in flow.inputs)

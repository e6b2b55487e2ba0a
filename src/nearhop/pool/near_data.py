"""A pass over edges whose ends lie on several devices, and its derivative.

A device works an edge between two devices by borrowing one end. It pulls when it borrows the
sender's row. It pushes when it borrows the receiver's: it reduces its own senders into a state,
and gives that back. The receiver's owner merges all states, so ties and softmax stay exact. The
backward pass takes the same links the other way.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import jax

from nearhop.kernels.dataflow import EDGE, RECEIVER, SENDER
from nearhop.kernels.derivative import (
    EdgeLoop,
    Residuals,
    Side,
    as_operands,
    perturbed,
    pull_back,
    states,
)
from nearhop.kernels.reducers import COMBINE, SUM
from nearhop.pool.link import Link, take


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Crossing:
    """The edges that a device works with one end borrowed.

    Attributes:
        links: For SENDER, RECEIVER and EDGE, how it gets their rows. Without one it has its own.
        sides: The edges between those rows.
        borrows: SENDER or RECEIVER.
    """

    links: dict[str, Link]
    sides: dict[str, Side]
    borrows: str = field(metadata={"static": True})

    def fetch(self, scope: str, own: Any) -> Any:
        return self.links[scope].fetch(own) if scope in self.links else own

    def home(self, scope: str, values: Any) -> tuple[Any, Any]:
        """Results at their owner: which of its rows they belong to (None for all), and they."""
        if scope not in self.links:
            return None, values
        return self.links[scope].rows, self.links[scope].give_back(values)

    def loop(self, whole: EdgeLoop) -> EdgeLoop:
        edges = len(self.links[EDGE].rows) if EDGE in self.links else whole.edges
        return replace(whole, edges=edges, loops=False, drop=False)  # a self loop never crosses

    def reverse(self) -> Self:
        other = {SENDER: RECEIVER, RECEIVER: SENDER, EDGE: EDGE}
        links = {other[scope]: link for scope, link in self.links.items()}
        sides = {other[end]: side for end, side in self.sides.items()}
        return replace(self, links=links, sides=sides, borrows=other[self.borrows])


Route = tuple[Crossing, ...]
"""One way of working all the edges between devices."""


def run_near_data(
    loop: EdgeLoop, sides: dict[str, Side], route: Route, operands: list[jax.Array]
) -> list[jax.Array]:
    """As `run_loop`, over the edges within this device, `sides`, and those of `route`."""
    # Fetched one by one, and out here, operands that never change can be sent once.
    values = list(zip(_scopes(loop), jax.lax.stop_gradient(operands), strict=True))
    views = [[crossing.fetch(*value) for value in values] for crossing in route]
    return _results(loop, sides, route, views, operands)


def _scopes(loop: EdgeLoop) -> list[str]:
    return [node.params["scope"] for node in loop.flow.inputs]


def _reduce(
    loop: EdgeLoop, sides: dict[str, Side], route: Route, views: Any, operands: Sequence[jax.Array]
) -> tuple[list[jax.Array], list[jax.Array]]:
    def remote(borrows: str) -> list[tuple[Any, Any]]:
        return [
            crossing.home(loop.yields, states(crossing.loop(loop), crossing.sides[RECEIVER], view))
            for crossing, view in zip(route, views, strict=True)
            if crossing.borrows == borrows
        ]

    # The device's own edges wait for nothing, and are worked while rows and states travel.
    pushed, own, pulled = remote(RECEIVER), states(loop, sides[RECEIVER], operands), remote(SENDER)

    def fold(op: str, term: Any, *known: Any) -> Any:
        total = jax.vmap(term)(own, *known)
        for rows, state in pulled + pushed:
            terms = jax.vmap(term)(state, *(known if rows is None else take(known, rows)))
            total = jax.tree.map(partial(_combine, op, rows), total, terms)
        return total

    reducer = loop.reducer or SUM
    return jax.vmap(reducer.finish)(reducer.merge(fold))


def _combine(op: str, rows: Any, total: jax.Array, more: jax.Array) -> jax.Array:
    with jax.named_scope("exchange"):
        if rows is None:
            return total | more if total.dtype == bool else COMBINE[op](total, more)
        update = getattr(total.at[rows], "add" if op == "sum" else op)
        return update(more, mode="drop", wrap_negative_indices=False)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _results(loop: EdgeLoop, sides: Any, route: Any, views: Any, operands: Any) -> list[jax.Array]:
    return _reduce(loop, sides, route, views, operands)[0]


def _forward(loop: EdgeLoop, *arguments: Any) -> tuple[list[jax.Array], Any]:
    values = jax.custom_derivatives.custom_vjp_primal_tree_values(arguments)
    sides, route, views, operands = values
    results, saved = _reduce(loop, *values)
    kept = Residuals(sides, operands, results, saved, perturbed(arguments[-1]))
    return results, (kept, route, views)


def _backward(loop: EdgeLoop, residuals: Any, cotangents: list[Any]) -> tuple[Any, ...]:
    kept, route, views = residuals
    prepared, scopes, remote = kept.prepare(loop, cotangents), _scopes(loop), []
    for crossing, view in zip(route, views, strict=True):
        there = crossing.fetch(loop.yields, prepared)
        found = pull_back(crossing.loop(loop), crossing.sides, view, kept.wanted, there)
        for scope in dict.fromkeys(scopes[i] for i in found):
            remote.append(crossing.home(scope, {i: found[i] for i in found if scopes[i] == scope}))
    gradients = pull_back(loop, kept.sides, kept.operands, kept.wanted, prepared)
    for rows, found in remote:
        gradients |= {i: _combine("sum", rows, gradients[i], more) for i, more in found.items()}
    return None, None, None, as_operands(gradients, kept.operands)


_results.defvjp(_forward, _backward, symbolic_zeros=True)

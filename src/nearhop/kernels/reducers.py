"""The reducers, each defined once for every back end.

A message is a list of arrays. A reducer turns it into a state, merges states in any grouping, and
finishes a state into results. Chunks, split rows and devices all merge states, which keeps ties
and softmax exact. Only `finish` turns an empty row into 0. Every function here sees one receiver.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from nearhop.errors import NearhopError

Arrays = list[jax.Array]
COMBINE = {"sum": jax.lax.add, "max": jax.lax.max, "min": jax.lax.min}


class Fold(Protocol):
    """Combines `term(state, *known)` over a group of states; `op` is a key of `COMBINE`.

    `known` holds the results of earlier folds over the same group.
    """

    def __call__(self, op: str, term: Callable[..., Any], *known: Any) -> Any: ...


def fold_pair(first: Any, second: Any) -> Fold:
    def fold(op: str, term: Callable[..., Any], *known: Any) -> Any:
        return jax.tree.map(COMBINE[op], term(first, *known), term(second, *known))

    return fold


def identity(op: str, dtype: Any) -> np.ndarray:
    """The value that `op` ignores."""
    if op == "sum":
        return np.zeros((), dtype)
    if jnp.issubdtype(dtype, jnp.floating):
        return np.asarray(-np.inf if op == "max" else np.inf, dtype)
    return np.asarray(np.iinfo(dtype).min if op == "max" else np.iinfo(dtype).max, dtype)


def accumulator(dtype: Any) -> Any:
    """The type in which values of `dtype` are reduced: at least 32 bits wide."""
    return jnp.promote_types(dtype, np.float32 if jnp.issubdtype(dtype, jnp.floating) else np.int32)


@dataclass(frozen=True)
class Reducer:
    """The sum, which the other reducers vary. Its state is the sum so far."""

    name: str = "sum"
    linear = True  # a linear map of the messages may be applied to the result instead
    compares = False  # the adjoint needs each message again with the very same bits

    def lift(self, message: Arrays) -> Any:
        """The state of one message."""
        return message

    def init(self, like: Any) -> Any:
        """The state of no message, shaped as the state `like`."""
        return jax.tree.map(jnp.zeros_like, like)

    def merge(self, fold: Fold) -> Any:
        return fold("sum", lambda state: state)

    def finish(self, state: Any) -> tuple[Arrays, Arrays]:
        """The results, and what else the backward pass needs."""
        return state, []

    def prepare(self, cotangents: Arrays, results: Arrays, saved: Arrays) -> Any:
        """The part of the adjoint that is the same for all of a receiver's edges."""
        return cotangents

    def adjoint(self, message: Arrays, prepared: Any) -> Arrays:
        """The cotangent of one edge's message."""
        return prepared


class Mean(Reducer):
    """State: (sum, count)."""

    def lift(self, message: Arrays) -> Any:
        return message, np.int32(1)

    def finish(self, state: Any) -> tuple[Arrays, Arrays]:
        totals, count = state
        count = jnp.maximum(count, 1)
        return [total / count.astype(total.dtype) for total in totals], [count]

    def prepare(self, cotangents: Arrays, results: Arrays, saved: Arrays) -> Any:
        return cotangents, [1 / saved[0].astype(g.dtype) for g in cotangents]

    def adjoint(self, message: Arrays, prepared: Any) -> Arrays:
        return [g * share for g, share in zip(*prepared, strict=True)]


class Extreme(Reducer):
    """The maximum or the minimum. State: (extreme, number of ties). Ties share the gradient."""

    linear = False
    compares = True

    def lift(self, message: Arrays) -> Any:
        return message, [jnp.ones(value.shape, np.int32) for value in message]

    def init(self, like: Any) -> Any:
        tops, ties = like
        return [jnp.full_like(t, identity(self.name, t.dtype)) for t in tops], super().init(ties)

    def merge(self, fold: Fold) -> Any:
        def ties(state: Any, tops: Arrays) -> Arrays:
            return jax.tree.map(lambda own, n, top: jnp.where(own == top, n, 0), *state, tops)

        tops = fold(self.name, lambda state: state[0])
        return tops, fold("sum", ties, tops)

    def finish(self, state: Any) -> tuple[Arrays, Arrays]:
        def result(top: jax.Array, ties: jax.Array) -> jax.Array:
            return jnp.where((ties == 0) & (top == identity(self.name, top.dtype)), 0, top)

        return jax.tree.map(result, *state), state[1]

    def prepare(self, cotangents: Arrays, results: Arrays, saved: Arrays) -> Any:
        return results, jax.tree.map(lambda g, n: g / jnp.maximum(n, 1), cotangents, saved)

    def adjoint(self, message: Arrays, prepared: Any) -> Arrays:
        return jax.tree.map(lambda own, top, g: jnp.where(own == top, g, 0), message, *prepared)


class Softmax(Reducer):
    """out = sum_e p_e v_e, with p = softmax(logits). A message is [logits, *values].

    State: (top, norm, totals), where norm = sum_e exp(l_e - top), and totals likewise weigh v_e.
    With g the cotangent of out: dv_e = p_e g, and dl_e = p_e (g.v_e - g.out).
    """

    linear = False

    def lift(self, message: Arrays) -> Any:
        logits, *values = message
        return logits, jnp.ones_like(logits), values

    def init(self, like: Any) -> Any:
        top, *sums = like
        return jnp.full_like(top, jnp.finfo(top.dtype).min), *super().init(sums)

    def merge(self, fold: Fold) -> Any:
        def rescaled(state: Any, top: jax.Array) -> Any:
            scale = jnp.exp(state[0] - top)
            return state[1] * scale, [_per_head(scale, total) * total for total in state[2]]

        top = fold("max", lambda state: state[0])
        top = jnp.maximum(top, jnp.finfo(top.dtype).min)  # logits of -inf weigh 0, not NaN
        return top, *fold("sum", rescaled, top)

    def finish(self, state: Any) -> tuple[Arrays, Arrays]:
        top, norm, totals = state
        inverse = jnp.where(norm == 0, 0, 1 / norm)
        return [_per_head(inverse, total) * total for total in totals], [top, inverse]

    def prepare(self, cotangents: Arrays, results: Arrays, saved: Arrays) -> Any:
        top, inverse = saved
        # One array, so that an edge fetches one short row and not three.
        return cotangents, jnp.stack([top, inverse, _dot_per_head(top, cotangents, results)])

    def adjoint(self, message: Arrays, prepared: Any) -> Arrays:
        logits, *values = message
        cotangents, (top, inverse, g_out) = prepared
        p = jnp.exp(logits - top) * inverse
        d_logits = p * (_dot_per_head(logits, cotangents, values) - g_out)
        return [d_logits, *(_per_head(p, g) * g for g in cotangents)]


def _per_head(factor: jax.Array, value: jax.Array) -> jax.Array:
    return factor.reshape(factor.shape + (1,) * (value.ndim - factor.ndim)).astype(value.dtype)


def _dot_per_head(like: jax.Array, left: Arrays, right: Arrays) -> jax.Array:
    dots = [(a * b).sum(range(like.ndim, a.ndim)) for a, b in zip(left, right, strict=True)]
    return sum(dots[1:], dots[0]).astype(like.dtype)


SUM = Reducer()
REDUCERS = {
    reducer.name: reducer
    for reducer in (SUM, Mean("mean"), Extreme("max"), Extreme("min"), Softmax("softmax"))
}


def reducer_named(name: str) -> Reducer:
    if name not in REDUCERS:
        raise NearhopError(f"reduce={name!r} is unknown; use one of {', '.join(REDUCERS)}")
    return REDUCERS[name]

"""Primitives that are compiled as a JAX function of simpler ones: `rule(node, *arguments)`."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend import core

from nearhop.kernels.dataflow import Node


def _position_of(extreme: Callable[..., jax.Array], node: Node, x: jax.Array) -> jax.Array:
    """The first extreme, or the first NaN."""
    (axis,) = node.params["axes"]
    found = (x == extreme(x, axis, keepdims=True)) | (x != x)
    positions = lax.broadcasted_iota(node.dtype, x.shape, axis)
    return jnp.where(found, positions, x.shape[axis]).min(axis)


def _running(combine: Callable[..., jax.Array], node: Node, x: jax.Array) -> jax.Array:
    return lax.associative_scan(combine, x, node.params["reverse"], node.params["axis"])


def _half_turns(function: Callable[..., jax.Array], node: Node, x: jax.Array) -> jax.Array:
    """The sine or cosine of pi x."""
    whole = jnp.round(x)
    return function(jnp.pi * (x - whole)) * jnp.where(whole % 2 == 0, 1, -1)


def _dynamic_slice(node: Node, x: jax.Array, *start: jax.Array) -> jax.Array:
    axes = tuple(range(x.ndim))
    numbers = lax.GatherDimensionNumbers(axes, (), axes)
    return lax.gather(x, jnp.stack(start), numbers, node.shape, mode="clip")


def _dynamic_update(node: Node, x: jax.Array, update: jax.Array, *start: jax.Array) -> jax.Array:
    axes = tuple(range(x.ndim))
    numbers = lax.ScatterDimensionNumbers(axes, (), axes)
    return lax.scatter(x, jnp.stack(start), update, numbers, mode="clip")


def _cond(node: Node, which: jax.Array, *args: jax.Array) -> jax.Array:
    branches = map(core.jaxpr_as_fun, node.params["branches"])
    return lax.select_n(which, *(branch(*args)[node.result] for branch in branches))


RULES: dict[str, Callable[..., jax.Array]] = {
    "argmax": partial(_position_of, jnp.max),
    "argmin": partial(_position_of, jnp.min),
    "cumsum": partial(_running, lax.add),
    "cumprod": partial(_running, lax.mul),
    "cummax": partial(_running, lax.max),
    "cummin": partial(_running, lax.min),
    "cumlogsumexp": partial(_running, jnp.logaddexp),
    "dynamic_slice": _dynamic_slice,
    "dynamic_update_slice": _dynamic_update,
    "sinpi": partial(_half_turns, lax.sin),
    "cospi": partial(_half_turns, lax.cos),
    "cond": _cond,
}

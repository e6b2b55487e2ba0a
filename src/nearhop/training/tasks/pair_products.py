"""Dot products of pairs of rows, with no array of pairs x width in either pass."""

import jax
import jax.numpy as jnp
import numpy as np

from nearhop.training.batch import take_rows

_VALUES_AT_ONCE = 2**17
"""A chunk's gathered rows stay in a core's cache."""


@jax.custom_vjp
def pair_products(outputs: jax.Array, pairs: jax.Array) -> jax.Array:
    """`outputs[u] . outputs[v]` for each row (u, v) of `pairs`, whose ids must be in range."""

    def products(chunk: jax.Array) -> jax.Array:
        one, other = (take_rows(outputs, chunk[:, end]).astype(np.float32) for end in (0, 1))
        return (one * other).sum(axis=1)

    return jax.lax.map(products, _chunks(pairs, outputs)).ravel()[: len(pairs)]


def _backward(kept: tuple[jax.Array, jax.Array], g: jax.Array) -> tuple[jax.Array, None]:
    outputs, pairs = kept

    def add(total: jax.Array, chunk: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
        ends, g = chunk
        for end in (0, 1):
            rows = g[:, None] * take_rows(outputs, ends[:, 1 - end])
            at = total.at[ends[:, end]]
            total = at.add(rows, mode="promise_in_bounds", wrap_negative_indices=False)
        return total, None

    chunks = _chunks(pairs, outputs), _chunks(g, outputs)
    total, _ = jax.lax.scan(add, jnp.zeros_like(outputs, np.float32), chunks)
    return total.astype(outputs.dtype), None


pair_products.defvjp(lambda *given: (pair_products(*given), given), _backward)


def _chunks(rows: jax.Array, outputs: jax.Array) -> jax.Array:
    """`rows` in equal chunks along a new first axis, padded with zeros."""
    count = max(-(-len(rows) * outputs.shape[1] // _VALUES_AT_ONCE), 1)
    size = -(-len(rows) // count)
    spare = [(0, count * size - len(rows))] + [(0, 0)] * (rows.ndim - 1)
    return jnp.pad(rows, spare).reshape(count, size, *rows.shape[1:])

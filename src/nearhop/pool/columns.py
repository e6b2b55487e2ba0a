"""P3 (Gandhi and Iyer, 2021): each device multiplies some columns of every node's features."""

import jax
import jax.numpy as jnp

from nearhop.pool.mesh import AXIS


def split_columns(x: jax.Array, matrix: jax.Array) -> tuple[jax.Array, jax.Array]:
    """From each device's rows of `x`: this one's columns of all rows, and its rows of `matrix`."""
    width = -(-len(matrix) // jax.lax.axis_size(AXIS))
    extra = width * jax.lax.axis_size(AXIS) - len(matrix)
    with jax.named_scope("exchange"):
        columns = jax.lax.all_to_all(jnp.pad(x, ((0, 0), (0, extra))), AXIS, 1, 0, tiled=True)
    start = jax.lax.axis_index(AXIS) * width
    return columns, jax.lax.dynamic_slice_in_dim(
        jnp.pad(matrix, ((0, extra), (0, 0))), start, width
    )


def all_rows(own: jax.Array | None) -> jax.Array | None:
    """Every device's rows, one device after another."""
    with jax.named_scope("exchange"):
        return None if own is None else jax.lax.all_gather(own, AXIS, tiled=True)


def sum_to_owners(products: jax.Array, rows: int) -> jax.Array:
    """This device's first `rows` rows of the sum of every device's partial `products`."""
    by_owner = products.reshape(jax.lax.axis_size(AXIS), -1, products.shape[1])
    with jax.named_scope("exchange"):
        return jax.lax.psum_scatter(by_owner[:, :rows], AXIS)

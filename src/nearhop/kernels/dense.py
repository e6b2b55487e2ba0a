"""Dense products of node rows with a matrix."""

import jax
import jax.numpy as jnp
import numpy as np

from nearhop.kernels.backends import cpu_product

generated_products = jax.make_user_context(True)
"""`with generated_products(False):` leaves every dense product to XLA."""

_TALL = 256
_WORTH_GENERATING = 2**26
"""Multiplications in a product, from which a run wins back the time to compile a kernel for it."""


def matmul(x: jax.Array, matrix: jax.Array) -> jax.Array:
    """`x @ matrix`. Left to their defaults, GPUs and TPUs would round float32 operands."""
    x, matrix = jnp.asarray(x), jnp.asarray(matrix)
    alike = jax.typeof(x).manual_axis_type == jax.typeof(matrix).manual_axis_type
    if (
        x.ndim == matrix.ndim == 2
        and len(x) >= _TALL
        and x.dtype == matrix.dtype == np.float32
        and alike
    ):
        return _tall_product(x, matrix)
    return _product(x, matrix)


def _product(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.matmul(a, b, precision=jax.lax.Precision.HIGHEST)


@jax.custom_vjp
def _tall_product(x: jax.Array, matrix: jax.Array) -> jax.Array:
    return _product(x, matrix)


def _backward(kept: tuple[jax.Array, jax.Array], g: jax.Array) -> tuple[jax.Array, jax.Array]:
    x, matrix = kept
    if generated_products.value and len(x) * matrix.size >= _WORTH_GENERATING:
        branches = {"cpu": cpu_product.transposed_product, "default": _transposed_product}
        return _product(g, matrix.T), jax.lax.platform_dependent(x, g, **branches)
    return _product(g, matrix.T), _transposed_product(x, g)


def _transposed_product(a: jax.Array, b: jax.Array) -> jax.Array:
    """`a.T @ b`. XLA is faster with the narrow operand on the left; the barrier keeps it there."""
    if b.shape[1] < a.shape[1]:
        return jax.lax.optimization_barrier(_transposed_product(b, a)).T
    return _product(a.T, b)


_tall_product.defvjp(lambda x, matrix: (_product(x, matrix), (x, matrix)), _backward)

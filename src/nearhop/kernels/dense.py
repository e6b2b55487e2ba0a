"""Dense products of node rows with a matrix."""

import jax
import jax.numpy as jnp


def matmul(x: jax.Array, matrix: jax.Array) -> jax.Array:
    """`x @ matrix`. Left to their defaults, GPUs and TPUs would round float32 operands."""
    return jnp.matmul(x, matrix, precision=jax.lax.Precision.HIGHEST)


def narrowing(matrix: jax.Array) -> jax.Array:
    """`matrix` itself. If it has fewer columns than rows, its gradient is computed transposed.

    That gradient is a product summed over all the nodes, which XLA runs about twice as fast on a
    CPU with the narrow operand on the left. The barrier stops XLA from turning it back.
    """
    inputs, outputs = matrix.shape
    return jax.lax.optimization_barrier(matrix.T).T if outputs < inputs else matrix

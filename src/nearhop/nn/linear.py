"""Linear maps in full precision, initialised as PyTorch's are."""

import math
from dataclasses import dataclass

import flax.linen as nn
import jax
import jax.numpy as jnp

from nearhop.kernels.dense import matmul

glorot = nn.initializers.glorot_uniform(dtype=jnp.float32)


@dataclass(frozen=True)
class Affine:
    """`x @ kernel + bias` as a plain function, which a message can close over."""

    kernel: jax.Array
    bias: jax.Array | None

    def __call__(self, x: jax.Array) -> jax.Array:
        return self.add_bias(matmul(x, self.kernel))

    def add_bias(self, product: jax.Array) -> jax.Array:
        return product if self.bias is None else product + self.bias


class Linear(nn.Module):
    """`x @ kernel + bias`, both drawn uniformly within `1 / sqrt(inputs)` of 0.

    `kernel_init` draws the kernel in another way.
    """

    features: int
    use_bias: bool = True
    kernel_init: nn.initializers.Initializer | None = None

    def __call__(self, x: jax.Array) -> jax.Array:
        return self.affine(x.shape[-1])(x)

    @nn.compact
    def affine(self, inputs: int) -> Affine:
        """The map's parameters, for rows of width `inputs`."""
        bound = max(inputs, 1) ** -0.5

        def uniform(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
            return jax.random.uniform(key, shape, jnp.float32, -bound, bound)

        kernel = self.param("kernel", self.kernel_init or uniform, (inputs, self.features))
        bias = self.param("bias", uniform, (self.features,)) if self.use_bias else None
        return Affine(kernel, bias)


def add_zero_bias(module: nn.Module, x: jax.Array) -> jax.Array:
    """`x` plus a new parameter of `module`, named "bias", that starts at 0."""
    bias = module.param("bias", nn.initializers.zeros, (math.prod(x.shape[1:]),), jnp.float32)
    return x + bias.reshape(x.shape[1:])

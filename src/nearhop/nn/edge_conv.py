"""The edge convolution of Wang et al."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from nearhop.graph.block import Block
from nearhop.nn.inputs import Features, rows_of_one_width
from nearhop.nn.linear import Linear


class EdgeConv(nn.Module):
    """`out_i = max_j relu([x_i, x_j - x_i] W + b)`."""

    features: int

    @nn.compact
    def __call__(self, x: Features, block: Block) -> jax.Array:
        src, dst = rows_of_one_width(x, block)
        linear = Linear(self.features, name="linear").affine(2 * src.shape[1])

        def message(x_j: jax.Array, x_i: jax.Array, _: None) -> jax.Array:
            return nn.relu(linear(jnp.concatenate([x_i, x_j - x_i])))

        return block.propagate(message, src, dst, reduce="max")

"""The graph isomorphism layer of Xu et al."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from nearhop.graph.block import Block
from nearhop.kernels.dense import matmul
from nearhop.nn.inputs import Features, is_pair, rows_of_one_width
from nearhop.nn.linear import Affine, Linear


class Isomorphism(nn.Module):
    """What GIN and GINE share: `eps`, and a two-layer perceptron of inner width `hidden`."""

    features: int
    hidden: int | None = None
    eps: float = 0.0
    train_eps: bool = False

    def epsilon(self) -> jax.Array | float:
        if self.train_eps:
            return self.param("eps", nn.initializers.constant(self.eps), (), jnp.float32)
        return self.eps

    def first_map(self, inputs: int) -> Affine:
        return Linear(self.hidden or self.features, name="inner").affine(inputs)

    def second_map(self, x: jax.Array) -> jax.Array:
        return Linear(self.features, name="outer")(nn.relu(x))


class GINConv(Isomorphism):
    """`out_i = MLP((1 + eps) x_i + sum_j x_j)`, where the MLP is linear, ReLU, linear."""

    @nn.compact
    def __call__(self, x: Features, block: Block) -> jax.Array:
        src, dst = rows_of_one_width(x, block)
        first, eps = self.first_map(src.shape[1]), self.epsilon()
        # An added loop brings x_i in with the neighbours, which saves a product.
        out = block.project(src, first.kernel, loops=None if is_pair(x) else "add")
        if is_pair(x) or self.train_eps or self.eps:
            out += matmul(dst, first.kernel * (1 + eps if is_pair(x) else eps))
        return self.second_map(first.add_bias(out))

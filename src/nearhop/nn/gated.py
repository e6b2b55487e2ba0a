"""The residual gated graph convolution of Bresson and Laurent."""

import flax.linen as nn
import jax

from nearhop.graph.block import Block
from nearhop.nn.inputs import Features, receiver_rows, sender_rows
from nearhop.nn.linear import Linear, add_zero_bias


class ResGatedGraphConv(nn.Module):
    """`out_i = x_i W_root + b + sum_j sigmoid(k_i + q_j) * v_j`, with k, q and v affine in x."""

    features: int

    @nn.compact
    def __call__(self, x: Features, block: Block) -> jax.Array:
        def message(src: tuple[jax.Array, jax.Array], k: jax.Array, _: None) -> jax.Array:
            q, v = src
            return nn.sigmoid(k + q) * v

        src, dst = sender_rows(x, block), receiver_rows(x, block)
        pairs = tuple(Linear(self.features, name=name)(src) for name in ("query", "value"))
        out = block.propagate(message, pairs, Linear(self.features, name="key")(dst))
        return add_zero_bias(self, out + Linear(self.features, use_bias=False, name="root")(dst))

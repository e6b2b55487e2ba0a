"""The dynamic attention layer of Brody, Alon and Yahav."""

from typing import Any

import flax.linen as nn
import jax

from nearhop.graph.block import Block
from nearhop.kernels.dense import matmul
from nearhop.nn.attention import Attention
from nearhop.nn.inputs import Features, is_pair, receiver_rows, sender_rows
from nearhop.nn.linear import Linear, glorot


class GATv2Conv(Attention):
    """`out_i = b + sum_j softmax_j(a . leaky_relu(s_j + r_i)) s_j`; s and r are affine in x.

    With `self_loops`, each receiver has exactly one. The default adds them unless `x` is a pair.
    """

    negative_slope: float = 0.2
    self_loops: bool | None = None

    @nn.compact
    def __call__(self, x: Features, block: Block, train: bool = False) -> jax.Array:
        def transform(rows: jax.Array, name: str, product: Any = matmul) -> jax.Array:
            linear = Linear(self.heads * self.features, kernel_init=glorot, name=name)
            affine = linear.affine(rows.shape[1])
            return self.split_heads(affine.add_bias(product(rows, affine.kernel)))

        attention = self.param("attention", glorot, (self.heads, self.features))

        def score(s_j: jax.Array, r_i: jax.Array) -> tuple[jax.Array, jax.Array]:
            return (nn.leaky_relu(s_j + r_i, self.negative_slope) * attention).sum(axis=-1), s_j

        src = transform(sender_rows(x, block), "linear_src", block.transform)
        dst = transform(receiver_rows(x, block), "linear_dst")
        loops = not is_pair(x) if self.self_loops is None else self.self_loops
        return self.attend(block, score, src, dst, self_loops=loops, bias=True, train=train)

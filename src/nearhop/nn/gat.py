"""The graph attention layer of Velickovic et al."""

import flax.linen as nn
import jax

from nearhop.graph.block import Block
from nearhop.nn.attention import Attention
from nearhop.nn.inputs import Features, is_pair, receiver_rows, sender_rows
from nearhop.nn.linear import Linear, add_zero_bias, glorot


class GATConv(Attention):
    """`out_i = b + sum_j softmax_j(leaky_relu(a_src . h_j + a_dst . h_i)) h_j`, with `h = x W`.

    With `self_loops`, each receiver has exactly one. The default adds them unless `x` is a pair.
    The receivers of a pair have a `W` of their own.
    """

    negative_slope: float = 0.2
    self_loops: bool | None = None

    @nn.compact
    def __call__(self, x: Features, block: Block, train: bool = False) -> jax.Array:
        def transform(rows: jax.Array, name: str) -> jax.Array:
            linear = Linear(self.heads * self.features, False, glorot, name=name)
            return self.split_heads(linear(rows))

        def term(h: jax.Array, name: str) -> jax.Array:
            return (h * self.param(name, glorot, (self.heads, self.features))).sum(axis=-1)

        def score(src: tuple[jax.Array, jax.Array], dst: jax.Array) -> tuple[jax.Array, jax.Array]:
            return nn.leaky_relu(src[0] + dst, self.negative_slope), src[1]

        h = transform(sender_rows(x, block), "linear")
        if is_pair(x):
            dst = term(transform(receiver_rows(x, block), "linear_dst"), "attention_dst")
        else:
            dst = term(block.receiver_rows(h), "attention_dst")
        loops = not is_pair(x) if self.self_loops is None else self.self_loops
        src = term(h, "attention_src"), h
        out = self.attend(block, score, src, dst, self_loops=loops, train=train)
        return add_zero_bias(self, out)

"""Dot-product attention over a graph's edges, after Shi et al."""

import flax.linen as nn
import jax

from nearhop.graph.block import Block
from nearhop.nn.attention import Attention
from nearhop.nn.inputs import Features, receiver_rows, sender_rows
from nearhop.nn.linear import Linear


class TransformerConv(Attention):
    """`out_i = root_i + sum_j softmax_j(q_i . k_j / sqrt(features)) v_j`, all four affine in x."""

    @nn.compact
    def __call__(self, x: Features, block: Block, train: bool = False) -> jax.Array:
        def transform(rows: jax.Array, name: str) -> jax.Array:
            return self.split_heads(Linear(self.heads * self.features, name=name)(rows))

        def score(src: tuple[jax.Array, jax.Array], q: jax.Array) -> tuple[jax.Array, jax.Array]:
            k, v = src
            return (q * k).sum(axis=-1) * self.features**-0.5, v

        src, dst = sender_rows(x, block), receiver_rows(x, block)
        pairs, queries = (transform(src, "key"), transform(src, "value")), transform(dst, "query")
        out = self.attend(block, score, pairs, queries, self_loops=False, bias=False, train=train)
        return out + Linear(out.shape[1], name="root")(dst)

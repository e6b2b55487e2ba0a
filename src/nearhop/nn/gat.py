"""The graph attention layer of Velickovic et al."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from nearhop.graph.block import Block
from nearhop.kernels.dense import matmul
from nearhop.nn.attention import Attention
from nearhop.nn.inputs import Features, is_pair, receiver_rows, sender_rows
from nearhop.nn.linear import Linear, glorot


class GATConv(Attention):
    """`out_i = b + sum_j softmax_j(leaky_relu(a_src . h_j + a_dst . h_i)) h_j`, with `h = x W`.

    With `self_loops`, each receiver has exactly one. The default adds them unless `x` is a pair.
    The receivers of a pair have a `W` of their own.
    """

    negative_slope: float = 0.2
    self_loops: bool | None = None

    @nn.compact
    def __call__(self, x: Features, block: Block, train: bool = False) -> jax.Array:
        heads, width = self.heads, self.heads * self.features

        def attention(name: str) -> jax.Array:
            """Each head's vector in a column of its own: a product beats a sum over each head."""
            vectors = self.param(name, glorot, (heads, self.features))
            return (vectors[:, :, None] * np.eye(heads, dtype=bool)[:, None]).reshape(width, heads)

        def transform(
            rows: jax.Array, name: str, a: jax.Array, product: Any = matmul
        ) -> tuple[jax.Array, jax.Array]:
            """`h` and `h @ a`, the latter from whichever of `rows` and `h` is narrower."""
            linear = Linear(width, False, glorot, name=name).affine(rows.shape[1])
            h = product(rows, linear.kernel)
            source, a = (h, a) if width < rows.shape[1] else (rows, matmul(linear.kernel, a))
            return h, matmul(source, a)

        def score(src: tuple[jax.Array, jax.Array], dst: jax.Array) -> tuple[jax.Array, jax.Array]:
            return nn.leaky_relu(src[0] + dst, self.negative_slope), src[1]

        a_src, a_dst = attention("attention_src"), attention("attention_dst")
        rows = sender_rows(x, block)
        vectors = a_src if is_pair(x) else jnp.hstack([a_src, a_dst])
        h, terms = transform(rows, "linear", vectors, block.transform)
        if is_pair(x):
            src, dst = terms, transform(receiver_rows(x, block), "linear_dst", a_dst)[1]
        else:
            src, dst = terms[:, :heads], block.receiver_rows(terms[:, heads:])
        loops = not is_pair(x) if self.self_loops is None else self.self_loops
        return self.attend(
            block, score, (src, self.split_heads(h)), dst, self_loops=loops, bias=True, train=train
        )

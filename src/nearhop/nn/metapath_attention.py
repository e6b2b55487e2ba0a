"""What HAN's layer and MAGNN's share: attention within each metapath, and then among them."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from nearhop.errors import NearhopError
from nearhop.graph.typed_blocks import MetapathBlock, entry_key
from nearhop.kernels.dense import matmul
from nearhop.nn.dropout import draw_salt
from nearhop.nn.hashing import mix
from nearhop.nn.linear import Linear, glorot
from nearhop.nn.rgcn import glorot_each


class MetapathAttention(nn.Module):
    """`out_i = sum_m softmax_m(mean_v(q . tanh(z_mv K + c))) z_mi`, the mean over all receivers.

    `z_mi` is the activation of receiver i's attention within metapath m. Each of the `heads` has
    its own share of the input's columns, and the result is as wide as the input.

    Attributes:
        dropout: While training, the probability of dropping each head's weight on each edge.
    """

    heads: int = 1
    dropout: float = 0.0
    activation: Callable[[jax.Array], jax.Array] = nn.relu
    negative_slope: float = 0.2

    def vectors(self, name: str, block: MetapathBlock, width: int) -> jax.Array:
        """A new parameter of shape (metapaths, heads, width / heads)."""
        if width % self.heads:
            raise NearhopError(
                f"{self.heads} heads cannot share {width} columns equally; hidden is the total "
                "over the heads, so make it a multiple of heads"
            )
        shape = block.num_metapaths, self.heads, width // self.heads
        return self.param(name, glorot_each, shape)

    def terms(self, x: jax.Array, vectors: jax.Array) -> jax.Array:
        """Each head's columns of `x` times its vector, for each metapath in turn."""
        # Each vector in a column of its own: a product beats a sum over each head.
        spread = (
            vectors.transpose(1, 2, 0)[..., None] * np.eye(self.heads, dtype=bool)[:, None, None]
        )
        product = matmul(x, spread.reshape(x.shape[1], -1))
        # The barrier keeps XLA from fusing the transposition into a slow product.
        product = jax.lax.optimization_barrier(product).reshape(len(x), -1, self.heads)
        return product.swapaxes(0, 1).reshape(-1, self.heads)

    def split_heads(self, x: jax.Array) -> jax.Array:
        return x.reshape(*x.shape[:-1], self.heads, -1)

    def attend(self, block: MetapathBlock, src: Any, dst: Any, train: bool) -> jax.Array:
        """Each end of `block.edges` gives (logits, values), to be added to the other's.

        The receivers' values may be None.
        """
        count, rate, slope = block.num_metapaths, self.dropout, self.negative_slope
        draws: Any = None, None
        if train and rate:
            # With its ends hashed beforehand, an edge mixes once and fetches no data of its own.
            salt, columns = draw_salt(self), jnp.arange(count * self.heads).reshape(count, 1, -1)
            keys = block.keys[:, None], entry_key(block.receiver_ids[:, None], columns)
            src_bits, dst_bits = (mix(mix(key.astype(np.uint32)) ^ salt) for key in keys)
            draws = mix(src_bits), dst_bits.reshape(-1, self.heads)

        def message(src: Any, dst: Any, _: None) -> tuple[jax.Array, jax.Array]:
            values = src[1] if dst[1] is None else src[1] + dst[1]
            if src[2] is not None:
                keep = mix(src[2] + dst[2]) >= np.uint32(rate * 2**32)
                values *= jnp.where(keep, 1 / (1 - rate), 0)[:, None]
            return nn.leaky_relu(src[0] + dst[0], slope), values

        z = block.edges.propagate(message, (*src, draws[0]), (*dst, draws[1]), None, "softmax")
        with jax.named_scope("semantic_aggregation"):
            z = self.activation(z.reshape(len(z), -1))
            query = self.param("query", glorot, (z.shape[1], 1))
            scores = matmul(jnp.tanh(Linear(z.shape[1], name="key")(z)), query)
            weights = nn.softmax(block.mean_over_nodes(scores.reshape(count, -1).T))
            # As a product, this is ten times as fast on a CPU as a sum over the first axis.
            return matmul(weights, z.reshape(count, -1)).reshape(block.num_receivers, -1)

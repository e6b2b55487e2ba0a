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
from nearhop.nn.dropout import draw_salt, keep_mask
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
        """A new parameter with a vector for each metapath and head, as (metapaths, width, heads).

        Each head's vector is in a column of its own: a product beats a sum over each head.
        """
        if width % self.heads:
            raise NearhopError(
                f"{self.heads} heads cannot share {width} columns equally; hidden is the total "
                "over the heads, so make it a multiple of heads"
            )
        shape = block.num_metapaths, self.heads, width // self.heads
        spread = (
            self.param(name, glorot_each, shape)[..., None]
            * np.eye(self.heads, dtype=bool)[:, None]
        )
        return spread.reshape(block.num_metapaths, width, self.heads)

    def terms(self, x: jax.Array, vectors: jax.Array) -> jax.Array:
        """`x @ vectors[m]` for each metapath in turn, from one product."""
        product = matmul(x, vectors.swapaxes(0, 1).reshape(x.shape[1], -1))
        return product.reshape(len(x), -1, self.heads).swapaxes(0, 1).reshape(-1, self.heads)

    def split_heads(self, x: jax.Array) -> jax.Array:
        return x.reshape(*x.shape[:-1], self.heads, -1)

    def attend(self, block: MetapathBlock, src: Any, dst: Any, train: bool) -> jax.Array:
        """Each end of `block.edges` gives (logits, values), to be added to the other's.

        The receivers' values may be None.
        """
        salt = draw_salt(self) if train and self.dropout else None
        heads, rate, slope = self.heads, self.dropout, self.negative_slope

        def message(src: Any, dst: Any, _: None) -> tuple[jax.Array, jax.Array]:
            values = src[1] if dst[1] is None else src[1] + dst[1]
            if salt is not None:
                # The two ends name the edge, which then has no data of its own to fetch.
                keep = keep_mask(salt, entry_key(src[2], dst[2]), heads, rate)
                values *= jnp.where(keep, 1 / (1 - rate), 0)[:, None]
            return nn.leaky_relu(src[0] + dst[0], slope), values

        count = block.num_metapaths
        keys = (block.receiver_ids * count + jnp.arange(count)[:, None]).ravel()
        z = block.edges.propagate(message, (*src, block.keys), (*dst, keys), None, "softmax")
        with jax.named_scope("semantic_aggregation"):
            z = self.activation(z.reshape(len(z), -1))
            query = self.param("query", glorot, (z.shape[1], 1))
            scores = matmul(jnp.tanh(Linear(z.shape[1], name="key")(z)), query)
            weights = nn.softmax(block.mean_over_nodes(scores.reshape(count, -1).T))
            return (weights[:, None, None] * z.reshape(count, block.num_receivers, -1)).sum(0)

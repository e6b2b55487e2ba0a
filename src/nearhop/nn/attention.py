"""What the attention layers share: heads, self loops and dropout on the attention weights."""

import math
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from nearhop.graph.block import Block
from nearhop.nn.dropout import check_rate, draw_salt, keep_mask
from nearhop.nn.linear import add_zero_bias


class Attention(nn.Module):
    """`heads` softmax-weighted sums, each of width `features`.

    Attributes:
        concat: Join the heads side by side. If False, average them.
        dropout: While training, the probability of dropping each head's weight on each edge.
    """

    features: int
    heads: int = 1
    concat: bool = True
    dropout: float = 0.0

    def __post_init__(self) -> None:
        check_rate("the attention dropout", self.dropout)
        super().__post_init__()

    def split_heads(self, x: jax.Array) -> jax.Array:
        return x.reshape(len(x), self.heads, self.features)

    def attend(
        self,
        block: Block,
        score: Callable[[Any, Any], tuple[jax.Array, jax.Array]],
        src: Any,
        dst: Any,
        *,
        self_loops: bool,
        bias: bool,
        train: bool,
    ) -> jax.Array:
        """Reduce `score(src, dst) -> (logits of (heads,), values of (heads, features))`."""
        salt = draw_salt(self) if train and self.dropout else None
        heads, rate = self.heads, self.dropout

        def message(src: Any, dst: Any, edge_id: Any) -> tuple[jax.Array, jax.Array]:
            logits, values = score(src, dst)
            if salt is not None:
                # Masking a value equals masking its weight, and leaves the softmax one pass.
                factor = jnp.where(keep_mask(salt, edge_id, heads, rate), 1 / (1 - rate), 0)
                values = values * factor[:, None]
            return logits, values

        out = block.propagate(
            message,
            src,
            dst,
            None if salt is None else block.edge_ids,
            "softmax",
            loops="replace" if self_loops else None,
            # Added loops take negative ids, which no edge has.
            loop_edge=~block.receiver_ids if self_loops and salt is not None else None,
        )
        out = out if self.concat else out.mean(axis=1)
        # Added before the heads are joined, the bias shares its gradient's array with the kernel.
        out = add_zero_bias(self, out) if bias else out
        return out.reshape(len(out), math.prod(out.shape[1:]))

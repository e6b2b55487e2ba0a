"""Dropout whose mask is a hash of (key, original id, column), whatever the order of the rows."""

import math
from numbers import Real

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from nearhop.errors import NearhopError
from nearhop.graph.block import Block
from nearhop.nn.hashing import mix
from nearhop.nn.inputs import is_training, require_block


def check_rate(name: str, rate: float) -> None:
    if not isinstance(rate, Real) or not 0 <= rate < 1:
        raise NearhopError(f"{name} is {rate!r}; give a probability of at least 0 and below 1")


def draw_salt(module: nn.Module) -> jax.Array:
    """One uint32 from the module's "dropout" stream, which differs by seed, step and layer."""
    words = jax.random.key_data(module.make_rng("dropout"))
    salt = words[0]
    for word in range(1, len(words)):
        salt = mix(salt) ^ words[word]
    return salt


def keep_mask(salt: jax.Array, ids: jax.Array, columns: int, rate: float) -> jax.Array:
    """Booleans of shape `(*ids.shape, columns)`, each False with probability `rate`."""
    start = mix(mix(ids.astype(jnp.uint32)) ^ salt)
    # With one stride for all, two rows whose starts are close would be shifts of each other.
    stride = mix(start + salt) | 1
    counter = start[..., None] + stride[..., None] * jax.lax.iota(jnp.uint32, columns)
    return mix(counter) >= np.uint32(rate * 2**32)


class Dropout(nn.Module):
    """While training, zero each value with probability `rate` and divide the rest by `1 - rate`.

    `x` has a row for each receiver or each sender of `block`. A node's mask follows its id in the
    whole graph, so it is the same however the graph is pruned, sampled or sharded.
    `deterministic` is Flax's name for `not train`.
    """

    rate: float
    deterministic: bool | None = None

    def __post_init__(self) -> None:
        check_rate("the dropout rate", self.rate)
        super().__post_init__()

    def __call__(
        self,
        x: jax.Array,
        block: Block,
        train: bool | None = None,
        *,
        deterministic: bool | None = None,
    ) -> jax.Array:
        require_block(block)
        if not is_training("Dropout", train, deterministic, self.deterministic) or self.rate == 0:
            return x
        if x.shape[:1] not in ((block.num_receivers,), (block.num_senders,)):
            raise NearhopError(
                f"Dropout got shape {x.shape}; it needs a row for each of the block's "
                f"{block.num_senders} senders or {block.num_receivers} receivers"
            )
        ids = block.receiver_ids if len(x) == block.num_receivers else block.sender_ids
        keep = keep_mask(draw_salt(self), ids, math.prod(x.shape[1:]), self.rate)
        return jnp.where(keep.reshape(x.shape), x * (1 / (1 - self.rate)), 0)

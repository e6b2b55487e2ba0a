"""What a layer is called with: node features for both ends of a block, and the training flag."""

import jax
import jax.numpy as jnp

from nearhop.errors import NearhopError
from nearhop.graph.block import Block

Features = jax.Array | tuple[jax.Array, jax.Array]
"""A row for each sender, or `(senders' rows, receivers' rows)` on a bipartite block."""


def is_pair(x: Features) -> bool:
    return isinstance(x, tuple | list)


def require_block(block: Block) -> None:
    if not hasattr(block, "num_receivers"):
        raise NearhopError(
            "a layer's second argument must be one block; call it as layer(x, blocks[i]), "
            "or with a nearhop.adjacency"
        )


def sender_rows(x: Features, block: Block) -> jax.Array:
    require_block(block)
    return feature_table(x[0] if isinstance(x, tuple | list) else x, block.num_senders, "sender")


def receiver_rows(x: Features, block: Block) -> jax.Array:
    rows = x[1] if is_pair(x) else block.receiver_rows(sender_rows(x, block))
    return feature_table(rows, block.num_receivers, "receiver")


def rows_of_one_width(x: Features, block: Block) -> tuple[jax.Array, jax.Array]:
    """The senders' and the receivers' rows, for a layer that adds or subtracts them."""
    src, dst = sender_rows(x, block), receiver_rows(x, block)
    if src.shape[1] != dst.shape[1]:
        raise NearhopError(
            f"the senders have {src.shape[1]} features and the receivers {dst.shape[1]}; "
            "this layer needs one width, so map one of them with nearhop.nn.Linear"
        )
    return src, dst


def feature_table(x: jax.Array, rows: int, of: str) -> jax.Array:
    """`x` in floating point. A float array comes back itself: blocks know constants by identity."""
    if jnp.ndim(x) != 2 or len(x) != rows:
        raise NearhopError(
            f"a layer got features of shape {jnp.shape(x)}; it needs ({rows}, width), "
            f"a row for each {of} of its block"
        )
    return x if jnp.issubdtype(x.dtype, jnp.floating) else x.astype(jnp.float32)


def is_training(layer: str, train: bool | None, *evaluating: bool | None) -> bool:
    """Settle `train` against Flax's spellings of its opposite, such as `deterministic`."""
    said = {not flag for flag in evaluating if flag is not None}
    said |= set() if train is None else {bool(train)}
    if len(said) != 1:
        raise NearhopError(
            f"{layer} cannot tell whether the model is training; "
            "say it once, as in layer(x, block, train=train)"
        )
    return said.pop()

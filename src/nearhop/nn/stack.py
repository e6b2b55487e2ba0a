"""The network that every built-in model is: conv, norm, activation, dropout, ..., conv."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from nearhop.errors import NearhopError
from nearhop.graph.block import Block
from nearhop.graph.validation import check_choice, check_count
from nearhop.nn.dropout import Dropout, check_rate
from nearhop.nn.linear import Linear
from nearhop.nn.norm import BatchNorm, LayerNorm

NORMS = ("none", "batch", "layer")
ACTIVATIONS: dict[str, Callable[[jax.Array], jax.Array]] = {
    "relu": nn.relu,
    "elu": nn.elu,
    "gelu": partial(nn.gelu, approximate=False),
    "leaky_relu": nn.leaky_relu,
    "silu": nn.silu,
    "tanh": nn.tanh,
}


class Stack(nn.Module):
    """`layers` graph layers. A subclass says which, by defining `conv`.

    Attributes:
        outputs: The width of the last layer, such as the number of classes.
        hidden: The width of every other layer.
        dropout: The rate after each activation.
        input_dropout: The rate on the input features.
        norm: "none", "batch" or "layer", before each activation.
        residual: Add each layer's input to its result, through a linear map if the widths differ.
        activation: "relu", "elu", "gelu", "leaky_relu", "silu" or "tanh".
    """

    outputs: int
    layers: int = 2
    hidden: int = 64
    dropout: float = 0.5
    input_dropout: float = 0.0
    norm: str = "none"
    residual: bool = False
    activation: str = "relu"

    def __post_init__(self) -> None:
        for name in ("outputs", "layers", "hidden"):
            check_count(name, getattr(self, name))
        for name in ("dropout", "input_dropout"):
            check_rate(name, getattr(self, name))
        check_choice("norm", self.norm, NORMS)
        check_choice("activation", self.activation, ACTIVATIONS)
        super().__post_init__()

    @property
    def hops(self) -> int:
        """How many edges away a node can be and still sway an output."""
        return self.layers

    @property
    def couples_rows(self) -> bool:
        """Whether, in training, an output also depends on nodes beyond `hops`."""
        return self.norm == "batch" and self.layers > 1

    def coupled_layers(self, train: bool) -> int:
        """How many layers, from the first, need every node. Those after them can be pruned."""
        return self.layers - 1 if train and self.couples_rows else 0

    def width(self, i: int) -> int:
        """The width of layer `i`'s result."""
        return self.outputs if i == self.layers - 1 else self.hidden

    def first_rows(self, x: Any, block: Block, train: bool) -> jax.Array:
        """What the first layer reads of the model's input."""
        return Dropout(self.input_dropout, name="dropout_input")(x, block, train)

    def conv(self, i: int, x: jax.Array, block: Block, edges: Any, train: bool) -> jax.Array:
        """Apply graph layer `i`, named `conv_{i}`, with a result of `self.width(i)` columns."""
        raise NotImplementedError

    def __call__(
        self, x: jax.Array, blocks: Sequence[Block], *, edges: Any = None, train: bool = False
    ) -> jax.Array:
        if not isinstance(blocks, Sequence) or len(blocks) != self.layers:
            raise NearhopError(
                f"the model needs a block for each of its {self.layers} layers; "
                f"for a whole graph, pass [adjacency] * {self.layers}"
            )
        for i, block in enumerate(blocks):
            x = self.layer(i, x, block, edges=edges, train=train)
        return x

    @nn.compact
    def layer(
        self, i: int, x: jax.Array, block: Block, *, edges: Any = None, train: bool = False
    ) -> jax.Array:
        """Layer `i` and all that follows it before the next: senders' rows to receivers' rows."""
        if i == 0:
            x = self.first_rows(x, block, train)
        out = self.conv(i, x, block, edges, train)
        if self.residual:
            skip = block.receiver_rows(x)
            if skip.shape != out.shape:
                skip = Linear(out.shape[1], use_bias=False, name=f"skip_{i}")(skip)
            out += skip
        if i == self.layers - 1:
            return out
        if self.norm == "batch":
            out = BatchNorm(name=f"norm_{i}")(out, block, train)
        elif self.norm == "layer":
            out = LayerNorm(name=f"norm_{i}")(out)
        dropout = Dropout(self.dropout, name=f"dropout_{i}")
        result = dropout(ACTIVATIONS[self.activation](out), block, train)
        if self.activation == "relu":
            return _rectified(out, result, 1 / (1 - self.dropout) if train else 1.0)
        return result


@partial(jax.custom_jvp, nondiff_argnums=(2,))
def _rectified(x: jax.Array, result: jax.Array, gain: float) -> jax.Array:
    """`result`, which must be `gain * x` where it is positive and 0 elsewhere.

    The derivative is read off `result`, which the next layer keeps anyway. So the backward pass
    holds no `x`, and draws no dropout mask again.
    """
    return result


@_rectified.defjvp
def _rectified_jvp(gain: float, primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    result = primals[1]
    return result, jnp.where(result > 0, tangents[0] * gain, 0)

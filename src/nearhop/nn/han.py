"""The heterogeneous graph attention network of Wang and others."""

from collections.abc import Sequence
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from nearhop.errors import NearhopError
from nearhop.graph.typed_blocks import MetapathBlock
from nearhop.graph.validation import check_choice, check_count
from nearhop.nn.dropout import Dropout, check_rate
from nearhop.nn.linear import Linear
from nearhop.nn.metapath_attention import MetapathAttention
from nearhop.nn.stack import ACTIVATIONS
from nearhop.nn.typed_linear import INPUTS, TypedLinear


class HANConv(MetapathAttention):
    """Within metapath m: `sum_j softmax_j(leaky_relu(a_src[m] . x_j + a_dst[m] . x_i)) x_j`.

    `x` is projected already, once for all the metapaths. No self loops are added.
    """

    @nn.compact
    def __call__(self, x: jax.Array, block: MetapathBlock, train: bool = False) -> jax.Array:
        a_src, a_dst = (self.vectors(f"attention_{e}", block, x.shape[1]) for e in ("src", "dst"))
        values = self.split_heads(jnp.tile(x, (block.num_metapaths, 1)))
        dst = self.terms(block.receiver_rows(x), a_dst), None
        return self.attend(block, (self.terms(x, a_src), values), dst, train)


class HAN(nn.Module):
    """A `TypedLinear`, and then `layers` times a `HANConv`, dropout and a `Linear`.

    Only the target type's rows change from layer to layer.

    Attributes:
        hidden: The width of every layer but the last `Linear`, in total over the heads.
        metapaths: Each as its types ("paper-author-paper"), their initials ("PAP") or a list of
            its relations. None takes the shortest way to each other type and back.
        metapath_limit: The most edges, or instances, that one metapath may have.
        inputs: Whose features to read: "all", the "target" type's, or "none".
    """

    outputs: int
    layers: int = 1
    hidden: int = 64
    heads: int = 4
    dropout: float = 0.5
    input_dropout: float = 0.0
    attention_dropout: float = 0.0
    activation: str = "relu"
    metapaths: Sequence[str | Sequence[str]] | None = None
    metapath_limit: int = 100_000_000
    inputs: str = "all"

    reads: ClassVar[str] = "subgraphs"
    attention: ClassVar[type[MetapathAttention]] = HANConv
    couples_rows: ClassVar[bool] = True

    def __post_init__(self) -> None:
        for name in ("outputs", "layers", "hidden", "heads", "metapath_limit"):
            check_count(name, getattr(self, name))
        for name in ("dropout", "input_dropout", "attention_dropout"):
            check_rate(name, getattr(self, name))
        check_choice("activation", self.activation, ACTIVATIONS)
        check_choice("inputs", self.inputs, INPUTS)
        super().__post_init__()

    @property
    def hops(self) -> int:
        return self.layers

    @nn.compact
    def __call__(
        self, x: Any, blocks: Sequence[Any], *, edges: Any = None, train: bool = False
    ) -> jax.Array:
        rows = TypedLinear(self.hidden, self.input_dropout, name="projection")(x, train)
        if len(blocks) != self.layers:
            raise NearhopError(f"the model needs a block for each of its {self.layers} layers")
        settings = self.heads, self.attention_dropout, ACTIVATIONS[self.activation]
        for i, block in enumerate(blocks):
            out = self.attention(*settings, name=f"conv_{i}")(rows, block, train)
            out = Dropout(self.dropout, name=f"dropout_{i}")(out, block, train)
            if i < self.layers - 1:
                out = Linear(self.hidden, name=f"linear_{i}")(out)
                out = jnp.where(block.receiver_mask[:, None], out, block.receiver_rows(rows))
                rows = rows.at[: len(out)].set(out)
        return Linear(self.outputs, name="output")(out)

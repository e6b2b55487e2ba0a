"""The built-in models: the one stack, with each kind of layer."""

from typing import Any, ClassVar

import jax

from nearhop.errors import NearhopError
from nearhop.graph.block import Block
from nearhop.graph.validation import check_count
from nearhop.nn.dropout import check_rate
from nearhop.nn.gat import GATConv
from nearhop.nn.gatv2 import GATv2Conv
from nearhop.nn.gcn import GCNConv
from nearhop.nn.gin import GINConv
from nearhop.nn.sage import SAGEConv
from nearhop.nn.stack import Stack


class GCN(Stack):
    """A `Stack` of `GCNConv`."""

    def conv(self, i: int, x: jax.Array, block: Block, edges: Any, train: bool) -> jax.Array:
        return GCNConv(self.width(i), name=f"conv_{i}")(x, block)


class SAGE(Stack):
    """A `Stack` of `SAGEConv`."""

    def conv(self, i: int, x: jax.Array, block: Block, edges: Any, train: bool) -> jax.Array:
        return SAGEConv(self.width(i), name=f"conv_{i}")(x, block)


class GIN(Stack):
    """A `Stack` of `GINConv`, whose perceptrons all have the inner width `hidden`."""

    def conv(self, i: int, x: jax.Array, block: Block, edges: Any, train: bool) -> jax.Array:
        return GINConv(self.width(i), self.hidden, name=f"conv_{i}")(x, block)


class GAT(Stack):
    """A `Stack` of `GATConv`.

    Attributes:
        heads: How many heads share the `hidden` columns of a hidden layer.
        output_heads: How many heads the last layer averages.
        attention_dropout: The rate on the attention weights.
    """

    heads: int = 4
    output_heads: int = 1
    attention_dropout: float = 0.0

    attention: ClassVar[type[GATConv | GATv2Conv]] = GATConv

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("heads", self.heads)
        check_count("output_heads", self.output_heads)
        check_rate("attention_dropout", self.attention_dropout)
        if self.layers > 1 and self.hidden % self.heads:
            raise NearhopError(
                f"hidden is {self.hidden}, which {self.heads} heads cannot share equally; "
                "hidden is the total over the heads, so make it a multiple of heads"
            )

    def conv(self, i: int, x: jax.Array, block: Block, edges: Any, train: bool) -> jax.Array:
        last = i == self.layers - 1
        layer = self.attention(
            features=self.outputs if last else self.hidden // self.heads,
            heads=self.output_heads if last else self.heads,
            concat=not last,
            dropout=self.attention_dropout,
            name=f"conv_{i}",
        )
        return layer(x, block, train)


class GATv2(GAT):
    """A `Stack` of `GATv2Conv`, with the settings of `GAT`."""

    attention = GATv2Conv

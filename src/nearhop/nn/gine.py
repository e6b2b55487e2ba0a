"""GIN with edge features, after Hu et al."""

import flax.linen as nn
import jax

from nearhop.errors import NearhopError
from nearhop.graph.block import Block
from nearhop.nn.gin import Isomorphism
from nearhop.nn.inputs import Features, rows_of_one_width
from nearhop.nn.linear import Linear


class GINEConv(Isomorphism):
    """`out_i = MLP((1 + eps) x_i + sum_j relu(x_j + e_ji))`.

    Edge features of another width than `x` first go through a linear map.
    """

    @nn.compact
    def __call__(self, x: Features, block: Block, edges: jax.Array) -> jax.Array:
        if getattr(edges, "ndim", None) != 2:
            raise NearhopError("GINEConv needs edge features; pass an array of (edges, width)")
        src, dst = rows_of_one_width(x, block)
        width, edge_width = src.shape[1], edges.shape[1]
        embed = None if edge_width == width else Linear(width, name="edge").affine(edge_width)

        def message(x_j: jax.Array, _: None, e: jax.Array) -> jax.Array:
            return nn.relu(x_j + (embed(e) if embed else e))

        out = block.propagate(message, src=src, edge=edges)
        out += (1 + self.epsilon()) * dst
        return self.second_map(self.first_map(width)(out))

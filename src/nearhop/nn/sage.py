"""GraphSAGE with the mean aggregator, after Hamilton, Ying and Leskovec."""

import flax.linen as nn
import jax

from nearhop.graph.block import Block
from nearhop.nn.inputs import Features, receiver_rows, sender_rows
from nearhop.nn.linear import Linear


class SAGEConv(nn.Module):
    """`out_i = x_i W_root + mean_j(x_j) W_neighbours + b`."""

    features: int

    @nn.compact
    def __call__(self, x: Features, block: Block) -> jax.Array:
        src = sender_rows(x, block)
        neighbours = Linear(self.features, name="neighbours").affine(src.shape[1])
        root = Linear(self.features, use_bias=False, name="root")(receiver_rows(x, block))
        return neighbours.add_bias(block.project(src, neighbours.kernel, "mean") + root)

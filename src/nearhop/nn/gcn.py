"""The graph convolution of Kipf and Welling."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from nearhop.errors import NearhopError
from nearhop.graph.block import Block, Loops
from nearhop.nn.inputs import is_pair, sender_rows
from nearhop.nn.linear import Linear, add_zero_bias, glorot


class GCNConv(nn.Module):
    """`out_i = b + sum_j w_ji / sqrt(d_i d_j) * x_j W`, where d is the weighted in-degree.

    A node with no self loop gets one of weight 1, unless `self_loops` is False. A node of degree 0
    neither sends nor receives.
    """

    features: int
    self_loops: bool = True

    def __post_init__(self) -> None:
        if self.self_loops not in (True, False):
            raise NearhopError(
                f"GCNConv's self_loops is {self.self_loops!r}; give True or False, and only the "
                "output width: the input's comes from x"
            )
        super().__post_init__()

    @nn.compact
    def __call__(self, x: jax.Array, block: Block) -> jax.Array:
        if is_pair(x):
            raise NearhopError("GCNConv needs one set of nodes; on a bipartite block use SAGEConv")
        x = sender_rows(x, block)
        linear = Linear(self.features, use_bias=False, kernel_init=glorot, name="linear")
        kernel = linear.affine(x.shape[1]).kernel
        loops: Loops = "missing" if self.self_loops else None
        degrees = block.degrees(loops).astype(jnp.result_type(x, kernel, jnp.float32))
        # The inner `where` keeps the gradient of the weights finite at a degree of 0.
        scale = jnp.where(degrees == 0, 0, jax.lax.rsqrt(jnp.where(degrees == 0, 1, degrees)))
        out = block.project(x, kernel, weights=block.weights, scale=scale, loops=loops)
        return add_zero_bias(self, out)

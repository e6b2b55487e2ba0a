"""The metapath aggregated graph neural network of Fu and others."""

from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from nearhop.errors import NearhopError
from nearhop.graph.typed_blocks import MetapathBlock
from nearhop.graph.validation import check_count
from nearhop.kernels.dense import matmul
from nearhop.nn.han import HAN
from nearhop.nn.metapath_attention import MetapathAttention


class MAGNNConv(MetapathAttention):
    """Within metapath m: `sum_p softmax_p(leaky_relu(a_src[m] . e_p + a_dst[m] . x_i)) e_p`.

    The sum is over the instances p = (v_0, ..., v_n = i). Each is encoded by relational rotation:
    `e_p = o_n / (n + 1)`, where `o_0 = x[v_0]` and `o_k = x[v_k] + o_{k-1} exp(i angles[r_k])`,
    with the two halves of a row as real and imaginary parts.

    That is linear in the rows. So each (position, node) pair is rotated and scored once, the
    pairs are summed once for each stem, and the last node is added inside the kernel.
    """

    @nn.compact
    def __call__(self, x: jax.Array, block: MetapathBlock, train: bool = False) -> jax.Array:
        stems, width = block.stems, x.shape[1]
        assert stems is not None
        if width % 2:
            raise NearhopError(
                f"rotation pairs up columns, and there are {width}; make hidden even"
            )
        a_src, a_dst = (self.vectors(f"attention_{end}", block, width) for end in ("src", "dst"))
        later, metapaths = jnp.array(stems.later, np.float32), np.array(stems.metapaths)
        shares = 1 / np.array(stems.lengths, np.float32)[:, None, None]
        uniform = nn.initializers.uniform(2 * np.pi, jnp.float32)
        angles = matmul(later, self.param("angles", uniform, (later.shape[1], width // 2)))
        cos, sin = (shares[metapaths] * part(angles)[:, None] for part in (jnp.cos, jnp.sin))

        def encode(tiles: jax.Array, positions: jax.Array) -> Any:
            (real, imaginary), c, s = jnp.split(tiles, 2, axis=2), cos[positions], sin[positions]
            turned = jnp.concatenate([real * c - imaginary * s, real * s + imaginary * c], 2)
            values = self.split_heads(turned)
            return (values * a_src[metapaths][positions, None]).sum(-1), values

        with jax.named_scope("neighbour_aggregation"):
            src = stems.pairs.through(x, encode, "neighbour_aggregation")
            own = block.receiver_rows(x)
            last = self.split_heads((shares * own).reshape(-1, width))
        return self.attend(block, src, (self.terms(own, a_dst + shares * a_src), last), train)


class MAGNN(HAN):
    """`HAN` with `MAGNNConv` for its layers.

    Attributes:
        instances: How many instances of each metapath a node keeps, or None for all. The sample
            is drawn once, and is the same for every seed.
    """

    instances: int | None = 100

    reads = "instances"
    attention: ClassVar[type[MetapathAttention]] = MAGNNConv

    def __post_init__(self) -> None:
        check_count("instances", 1 if self.instances is None else self.instances)
        super().__post_init__()

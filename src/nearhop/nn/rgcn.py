"""The relational graph convolution of Schlichtkrull and others."""

from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from nearhop.graph.typed_blocks import RelationBlock
from nearhop.graph.validation import check_choice, check_count
from nearhop.kernels.dense import matmul
from nearhop.nn.linear import Linear, add_zero_bias, glorot
from nearhop.nn.stack import Stack
from nearhop.nn.typed_linear import INPUTS, TypedLinear

glorot_each = nn.initializers.glorot_uniform(batch_axis=0, dtype=jnp.float32)


class RGCNConv(nn.Module):
    """`out_i = b + x_i W_root + sum_r mean_{j in N_r(i)}(x_j) W_r`.

    Each mean is taken first, and only for the (relation, receiver) pairs that have edges.

    Attributes:
        bases: If set, `W_r = sum_b mixing[r, b] V_b` for that many shared matrices V.
    """

    features: int
    bases: int | None = None

    @nn.compact
    def __call__(self, x: jax.Array, block: RelationBlock) -> jax.Array:
        shape = x.shape[1], self.features
        matrices = self.param("kernel", glorot_each, (self.bases or block.num_relations, *shape))
        if self.bases:
            mixing = self.param("mixing", glorot, (block.num_relations, self.bases))
            matrices = matmul(mixing, matrices.reshape(self.bases, -1)).reshape(-1, *shape)

        def transform(tiles: jax.Array, relations: jax.Array) -> jax.Array:
            with jax.named_scope("feature_projection"):
                return matmul(tiles, matrices[relations])

        neighbours = block.pairs.through(x, transform, "semantic_aggregation")
        root = Linear(self.features, False, glorot, name="root")(block.receiver_rows(x))
        return add_zero_bias(self, neighbours + root)


class RGCN(Stack):
    """A `TypedLinear` to `hidden` columns, and then a `Stack` of `RGCNConv`.

    Attributes:
        bases: How many matrices the relations of a layer share, if they do.
        inputs: Whose features to read: "all", the "target" type's, or "none".
    """

    bases: int | None = None
    inputs: str = "all"

    reads: ClassVar[str] = "relations"

    def __post_init__(self) -> None:
        check_count("bases", 1 if self.bases is None else self.bases)
        check_choice("inputs", self.inputs, INPUTS)
        super().__post_init__()

    def first_rows(self, x: Any, block: Any, train: bool) -> jax.Array:
        return TypedLinear(self.hidden, self.input_dropout, name="projection")(x, train)

    def conv(self, i: int, x: jax.Array, block: Any, edges: Any, train: bool) -> jax.Array:
        return RGCNConv(self.width(i), self.bases, name=f"conv_{i}")(x, block)

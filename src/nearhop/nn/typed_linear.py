"""The feature projection of a typed graph."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from nearhop.errors import NearhopError
from nearhop.graph.typed_blocks import TypedFeatures, entry_key
from nearhop.kernels.dense import matmul
from nearhop.nn.dropout import draw_salt, keep_mask

INPUTS = ("all", "target", "none")
"""Whose features a typed model reads. Each node of any other type gets a learnt row instead."""


class TypedLinear(nn.Module):
    """`x_i W_t + b_t` for each node i of type t, drawn as in `Linear`.

    The types' matrices and biases are stacked in one parameter, `kernel`: W_0, b_0, W_1, ...
    One kernel call multiplies all the sparse features, and looks up the nodes without any.

    Attributes:
        dropout: While training, the rate on the features.
    """

    features: int
    dropout: float = 0.0

    @nn.compact
    def __call__(self, x: TypedFeatures, train: bool = False) -> jax.Array:
        if not isinstance(x, TypedFeatures):
            raise NearhopError(
                "this model needs a graph with types of node, such as data=hgb-acm or a "
                "nearhop.TypedGraph; for any other, use a model such as gcn"
            )
        widths = np.array(x.widths)

        def uniform(key: jax.Array) -> jax.Array:
            bounds = np.repeat(widths**-0.5, widths + 1).astype(np.float32)[:, None]
            return jax.random.uniform(key, (len(bounds), self.features), np.float32, -1, 1) * bounds

        kernel = self.param("kernel", uniform)
        if self.is_initializing():  # kept, so that `typed_outputs` can refuse another graph's
            self.variable("graph", "schema", np.uint32, x.schema)
        salt = draw_salt(self) if train and self.dropout else None

        def dropped(values: jax.Array, keys: Any) -> jax.Array:
            if salt is None:
                return values
            keep = keep_mask(salt, keys, 1, self.dropout)[..., 0]
            return jnp.where(keys == 0, values, jnp.where(keep, values / (1 - self.dropout), 0))

        with jax.named_scope("feature_projection"):
            values = dropped(x.values, x.keys)
            out = x.entries.propagate(lambda row, _, value: value * row, kernel, None, values)
            for part in x.dense:
                first, width = part.first_column, part.values.shape[1]
                keys = entry_key(part.ids[:, None], first + jnp.arange(width))
                product = matmul(dropped(part.values, keys), kernel[first : first + width])
                out = out.at[part.rows].add(product, mode="drop")
        return out

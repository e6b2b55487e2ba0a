"""Normalisation with PyTorch's constants."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from nearhop.errors import NearhopError
from nearhop.graph.block import Block
from nearhop.graph.validation import check_rows
from nearhop.nn.inputs import is_training, require_block


def _check_fraction(name: str, value: float) -> None:
    # PyTorch's first argument is the width, and that of Flax's BatchNorm is a flag.
    if isinstance(value, bool) or not 0 <= value <= 1:
        raise NearhopError(
            f"{name} is {value!r}; give a number from 0 to 1, or no argument: "
            "the width comes from the input"
        )


class BatchNorm(nn.Module):
    """`(x - mean) / sqrt(variance + epsilon) * scale + bias`, over the block's real receivers.

    Training moves the running statistics in "batch_stats" a share `momentum` of the way to this
    block's mean and unbiased variance; evaluation uses them. A model that holds this layer couples
    rows. `use_running_average` is Flax's name for `not train`.
    """

    momentum: float = 0.1
    epsilon: float = 1e-5
    use_running_average: bool | None = None

    def __post_init__(self) -> None:
        _check_fraction("BatchNorm's momentum", self.momentum)
        super().__post_init__()

    @nn.compact
    def __call__(
        self,
        x: jax.Array,
        block: Block,
        train: bool | None = None,
        *,
        use_running_average: bool | None = None,
    ) -> jax.Array:
        require_block(block)
        shape = x.shape[1:]
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, shape, jnp.float32)
        running_var = self.variable("batch_stats", "var", jnp.ones, shape, jnp.float32)
        centre, var = running_mean.value, running_var.value
        shift: jax.Array | float = 0.0
        if is_training("BatchNorm", train, use_running_average, self.use_running_average):
            check_rows("BatchNorm's input", x, block.num_receivers, "receiver of the block")
            mean = block.mean_over_nodes(x)
            # `shift` is 0, and carries the mean's derivative. That saves two passes over the rows.
            centre = jax.lax.stop_gradient(mean)
            shift = mean - centre
            var = block.mean_over_nodes(jnp.square(x - centre)) - jnp.square(shift)
            if not self.is_initializing():
                count = block.count_nodes()
                unbiased = var * (count / jnp.maximum(count - 1, 1))
                for running, value in ((running_mean, mean), (running_var, unbiased)):
                    change = self.momentum * (value - running.value)
                    running.value += change.astype(running.value.dtype)
        scale = self.param("scale", nn.initializers.ones, shape, jnp.float32)
        bias = self.param("bias", nn.initializers.zeros, shape, jnp.float32)
        gain = jax.lax.rsqrt(var + self.epsilon) * scale
        return (x - centre) * gain + (bias - shift * gain)


class LayerNorm(nn.LayerNorm):
    """`(x - mean) / sqrt(variance + epsilon) * scale + bias`, over each node's own row."""

    epsilon: float = 1e-5
    use_fast_variance: bool = False

    def __post_init__(self) -> None:
        _check_fraction("LayerNorm's epsilon", self.epsilon)
        super().__post_init__()

"""What every way of training is given."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import flax.linen as nn
import optax

from nearhop.kernels.dense import generated_products, rounded_products
from nearhop.training.task import Task


@dataclass(frozen=True)
class Setup:
    """The arguments of `fit` that do not choose the way of training, checked."""

    model: nn.Module
    task: Task
    optimizer: optax.GradientTransformation
    seed: int = 0
    kernel: str = "auto"
    prune: str = "auto"
    paths: str = "prepared"
    precision: str = "float32"

    @contextmanager
    def products(self) -> Iterator[None]:
        """What is traced inside has the dense products that these settings choose."""
        rounded = self.precision == "bfloat16"
        with generated_products(self.kernel != "xla"), rounded_products(rounded):
            yield

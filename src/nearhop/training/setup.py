"""What every way of training is given."""

from dataclasses import dataclass

import flax.linen as nn
import optax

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

"""The tasks that `fit` can learn."""

from nearhop.training.tasks.links import Links
from nearhop.training.tasks.nodes import Nodes

__all__ = ["Links", "Nodes"]

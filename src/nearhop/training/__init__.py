"""Tasks, the training step and the one loop."""

from nearhop.training.batch import node_outputs
from nearhop.training.fit import Result, fit
from nearhop.training.loop import Epoch

__all__ = ["Epoch", "Result", "fit", "node_outputs"]

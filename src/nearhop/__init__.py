"""Graph neural network training and inference in JAX, on generated kernels."""

import importlib
from typing import TYPE_CHECKING, Any

from nearhop.data.loading import load
from nearhop.graph.graph import Graph
from nearhop.graph.jraph_conversion import from_jraph, to_jraph

if TYPE_CHECKING:
    from nearhop import nn, training
    from nearhop.training import fit

__all__ = ["Graph", "fit", "from_jraph", "load", "nn", "to_jraph", "training"]


def __getattr__(name: str) -> Any:
    # Flax and optax load on first use, so those who need only the operators never wait for them.
    if name == "fit":
        return importlib.import_module("nearhop.training").fit
    if name in ("nn", "training"):
        return importlib.import_module(f"nearhop.{name}")
    raise AttributeError(f"module 'nearhop' has no attribute {name!r}")

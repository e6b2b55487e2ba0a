"""Graph neural network training and inference in JAX, on generated kernels."""

from nearhop.data.loading import load
from nearhop.graph.graph import Graph
from nearhop.graph.jraph_conversion import from_jraph, to_jraph

__all__ = ["Graph", "from_jraph", "load", "to_jraph"]

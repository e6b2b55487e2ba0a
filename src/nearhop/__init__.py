"""Graph neural network training and inference in JAX, on generated kernels."""

from nearhop import nn, training
from nearhop.data.loading import load
from nearhop.errors import NearhopError
from nearhop.graph.block import Block
from nearhop.graph.graph import Graph
from nearhop.graph.jraph_conversion import from_jraph, to_jraph
from nearhop.kernels.build import adjacency
from nearhop.kernels.explain import explain
from nearhop.kernels.operator import aggregate, map_edges, propagate
from nearhop.paths.pruning import prune
from nearhop.training import fit

__all__ = [
    "Block",
    "Graph",
    "NearhopError",
    "adjacency",
    "aggregate",
    "explain",
    "fit",
    "from_jraph",
    "load",
    "map_edges",
    "nn",
    "propagate",
    "prune",
    "to_jraph",
    "training",
]

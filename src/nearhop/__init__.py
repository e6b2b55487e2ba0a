"""Graph neural network training and inference in JAX, on generated kernels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nearhop import cache, nn, pool, profiling, sampling, training
    from nearhop.data.converters import from_networkx, from_numpy, from_pyg, from_scipy
    from nearhop.data.loading import load
    from nearhop.errors import NearhopError
    from nearhop.graph.block import Block
    from nearhop.graph.graph import Graph
    from nearhop.graph.jraph_conversion import from_jraph, to_jraph
    from nearhop.graph.typed import Relation, TypedGraph
    from nearhop.kernels.build import adjacency
    from nearhop.kernels.explain import explain
    from nearhop.kernels.operator import aggregate, map_edges, propagate
    from nearhop.paths.pruning import prune
    from nearhop.pool.settings import Pool
    from nearhop.sampling.settings import Neighbors
    from nearhop.training import fit
    from nearhop.training.checkpoints import Checkpoints
    from nearhop.training.inference import infer
    from nearhop.training.tasks import Links, Nodes

__all__ = [
    "Block",
    "Checkpoints",
    "Graph",
    "Links",
    "NearhopError",
    "Neighbors",
    "Nodes",
    "Pool",
    "Relation",
    "TypedGraph",
    "adjacency",
    "aggregate",
    "cache",
    "explain",
    "fit",
    "from_jraph",
    "from_networkx",
    "from_numpy",
    "from_pyg",
    "from_scipy",
    "infer",
    "load",
    "map_edges",
    "nn",
    "pool",
    "profiling",
    "propagate",
    "prune",
    "sampling",
    "to_jraph",
    "training",
]

_HOMES = {
    "Block": "nearhop.graph.block",
    "Checkpoints": "nearhop.training.checkpoints",
    "Graph": "nearhop.graph.graph",
    "Links": "nearhop.training.tasks",
    "NearhopError": "nearhop.errors",
    "Neighbors": "nearhop.sampling.settings",
    "Nodes": "nearhop.training.tasks",
    "Pool": "nearhop.pool.settings",
    "Relation": "nearhop.graph.typed",
    "TypedGraph": "nearhop.graph.typed",
    "adjacency": "nearhop.kernels.build",
    "aggregate": "nearhop.kernels.operator",
    "explain": "nearhop.kernels.explain",
    "fit": "nearhop.training",
    "from_jraph": "nearhop.graph.jraph_conversion",
    "from_networkx": "nearhop.data.converters",
    "from_numpy": "nearhop.data.converters",
    "from_pyg": "nearhop.data.converters",
    "from_scipy": "nearhop.data.converters",
    "infer": "nearhop.training.inference",
    "load": "nearhop.data.loading",
    "map_edges": "nearhop.kernels.operator",
    "propagate": "nearhop.kernels.operator",
    "prune": "nearhop.paths.pruning",
    "to_jraph": "nearhop.graph.jraph_conversion",
}


def __getattr__(name: str) -> Any:
    # JAX loads on first use, so that the command's help and its config errors never wait for it.
    if name not in __all__:
        raise AttributeError(f"module 'nearhop' has no attribute {name!r}")
    if name not in _HOMES:
        return import_module(f"nearhop.{name}")
    globals()[name] = value = getattr(import_module(_HOMES[name]), name)
    return value


def __dir__() -> list[str]:
    return __all__

"""What one step reads. Making a batch is all that differs between ways of training."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import flax.linen as nn
import jax
import numpy as np

from nearhop.errors import NearhopError
from nearhop.graph.graph import Graph
from nearhop.graph.validation import check_count, check_graph
from nearhop.kernels.build import whole_block


@jax.tree_util.register_pytree_node_class
class AnyDepth(tuple):
    """Blocks that are all the whole graph, so that an index past the end gives it too."""

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, Integral) and not -len(self) <= int(index) < len(self):
            index = -1
        return super().__getitem__(index)

    def tree_flatten(self) -> tuple[tuple, None]:
        return tuple(self), None

    @classmethod
    def tree_unflatten(cls, _: None, blocks: tuple) -> Self:
        return cls(blocks)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Batch:
    """A model's inputs, and which of its output rows are wanted.

    Attributes:
        x: Features, a row for each sender of the first block.
        blocks: A block for each layer.
        edges: Edge features, or None.
        rows: The targets' places among the last block's receivers. None means all of them.
        labels: The targets' labels, with -1 for padding. Evaluation needs none.
    """

    x: Any
    blocks: tuple[Any, ...]
    edges: Any = None
    rows: Any = None
    labels: Any = None


def declares_hops(model: nn.Module) -> bool:
    return getattr(model, "hops", None) is not None


def declares_reach(model: nn.Module) -> bool:
    """Whether the model says which nodes can sway an output, as pruning needs."""
    return declares_hops(model) and getattr(model, "couples_rows", None) is not None


def whole_graph(model: nn.Module, graph: Graph, kernel: str = "auto") -> Batch:
    """Check the graph, and put it on the device as the block of every layer."""
    if graph.x is None:
        raise NearhopError("the graph has no node features; give a row for each node in x")
    check_graph(graph)
    x, block, edges = jax.device_put((graph.x, whole_block(graph, kernel), graph.edges))
    if declares_hops(model):
        check_count("the model's hops", model.hops, least=0)
        return Batch(x, (block,) * max(model.hops, 1), edges)
    layers = getattr(model, "layers", None)
    depth = int(layers) if isinstance(layers, Integral) else 2
    return Batch(x, AnyDepth((block,) * max(depth, 1)), edges)


def with_targets(whole: Batch, targets: np.ndarray, labels: np.ndarray | None = None) -> Batch:
    """The whole graph, with outputs wanted at the nodes `targets`. `labels` covers every node."""
    return replace(whole, rows=targets, labels=None if labels is None else labels[targets])


def with_constant_features(batch: Batch) -> Batch:
    """Inside a traced function, tell the first block that `batch.x` is the same at every call."""
    first, *others = batch.blocks
    return replace(batch, blocks=type(batch.blocks)((first.with_constant(batch.x), *others)))


def apply_model(model: nn.Module, variables: Any, batch: Batch, **options: Any) -> tuple[Any, Any]:
    """The outputs at the batch's targets, and the new values of all but the parameters."""
    mutable = [name for name in variables if name != "params"]
    outputs, collections = model.apply(
        variables, batch.x, batch.blocks, edges=batch.edges, mutable=mutable, **options
    )
    if batch.rows is not None:
        outputs = outputs.at[batch.rows].get(mode="promise_in_bounds", wrap_negative_indices=False)
    return outputs, dict(collections)


def node_outputs(
    model: nn.Module, variables: Any, graph: Graph, *, kernel: str = "auto"
) -> jax.Array:
    """The model's outputs in evaluation, a row for each node of `graph`."""

    def forward(variables: Any, batch: Batch) -> jax.Array:
        return apply_model(model, variables, batch, train=False)[0]

    return jax.jit(forward)(variables, whole_graph(model, graph, kernel))

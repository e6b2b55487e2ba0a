"""What one step reads. Making a batch is all that differs between ways of training."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, Self

import flax.linen as nn
import jax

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
        rows: The places of each example's nodes among the last block's receivers. None means
            all of them.
        labels: A row for each example. Evaluation needs none.
        live: Which examples are not padding. None means all.
        axis: Under `shard_map`, the mesh axis along which the devices share the examples.
        anywhere: Whether `rows` count the receivers of all those devices, one after another.
    """

    x: Any
    blocks: tuple[Any, ...]
    edges: Any = None
    rows: Any = None
    labels: Any = None
    live: Any = None
    axis: str | None = field(default=None, metadata={"static": True})
    anywhere: bool = field(default=False, metadata={"static": True})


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


def with_constant_features(batch: Batch) -> Batch:
    """Inside a traced function, tell the first block that `batch.x` is the same at every call."""
    first, *others = batch.blocks
    return replace(batch, blocks=type(batch.blocks)((first.with_constant(batch.x), *others)))


def take_rows(outputs: jax.Array, rows: jax.Array) -> jax.Array:
    return outputs.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)


def apply_model(
    model: nn.Module,
    variables: Any,
    batch: Batch,
    read: Callable[..., Any] = take_rows,
    **options: Any,
) -> tuple[Any, Any]:
    """The outputs `read` at the batch's examples, and the new values of all but the parameters."""
    mutable = [name for name in variables if name != "params"]
    outputs, collections = model.apply(
        variables, batch.x, batch.blocks, edges=batch.edges, mutable=mutable, **options
    )
    if batch.anywhere:
        with jax.named_scope("exchange"):
            outputs = jax.lax.all_gather(outputs, batch.axis, tiled=True)
    with jax.named_scope("readout"):
        return outputs if batch.rows is None else read(outputs, batch.rows), dict(collections)


def node_outputs(
    model: nn.Module, variables: Any, graph: Graph, *, kernel: str = "auto"
) -> jax.Array:
    """The model's outputs in evaluation, a row for each node of `graph`."""

    def forward(variables: Any, batch: Batch) -> jax.Array:
        return apply_model(model, variables, batch, train=False)[0]

    return jax.jit(forward)(variables, whole_graph(model, graph, kernel))

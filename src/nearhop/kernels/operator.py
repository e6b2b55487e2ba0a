"""The public operator: every graph layer is `propagate`."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from nearhop.errors import NearhopError
from nearhop.graph.block import Block, Loops, Message
from nearhop.graph.validation import check_rows


def check_block(adj: Any) -> None:
    if not hasattr(adj, "propagate"):
        raise NearhopError(
            "the first argument must be a block; make one with "
            "nearhop.adjacency(senders, receivers, num_nodes)"
        )


def propagate(
    adj: Block,
    message: Message,
    src: Any = None,
    dst: Any = None,
    edge: Any = None,
    reduce: str = "sum",
    kernel: str = "auto",
    *,
    loops: Loops = None,
    loop_edge: Any = None,
) -> Any:
    """out[i] = reduce over the edges e = (j -> i) of message(src[j], dst[i], edge[e]).

    No edges x width array is built, forward or backward. A receiver with no edges gets 0. Sums
    accumulate in float32 or wider. Gradients reach `src`, `dst`, `edge` and whatever `message`
    closes over; tied maxima share theirs equally.

    Args:
        message: Ordinary `jax.numpy` on one edge's rows. Returns an array or a pytree of them.
        src, dst, edge: Pytrees with a row for each sender, receiver and edge (in the given order).
        reduce: "sum", "mean", "max", "min" or "softmax". For "softmax", `message` returns
            (logits, values), and values are summed with the softmax of the logits over each
            receiver's edges. The logits' shape, () or (heads,), is a prefix of the values'.
        kernel: "jit" for generated code, "xla", or "auto" for the fastest that can run `message`.
        loops, loop_edge: Self loops to add, and their edge data; see `Block.propagate`.
    """
    check_block(adj)
    return adj.propagate(message, src, dst, edge, reduce, kernel, loops=loops, loop_edge=loop_edge)


def map_edges(
    adj: Block, function: Message, src: Any = None, dst: Any = None, edge: Any = None
) -> Any:
    """out[e] = function(src[j], dst[i], edge[e]) for each edge e = (j -> i), in the given order."""
    check_block(adj)
    return adj.map_edges(function, src, dst, edge)


def aggregate(
    adj: Block, x: Any, reduce: str = "sum", weights: Any = None, kernel: str = "auto"
) -> Any:
    """out[i] = the "sum", "mean", "max" or "min" over edges e = (j -> i) of weights[e] * x[j].

    `weights` has a row for each edge, in the given order. Its rows' shape, () or (heads,) say, is
    a prefix of the shape of those of `x`. The mean divides by the number of edges.
    """
    check_block(adj)
    if not isinstance(reduce, str):
        raise NearhopError("the third argument names the reducer; pass weights as `weights=...`")
    if reduce == "softmax":
        raise NearhopError("softmax needs logits; use propagate with a message that returns them")
    return _aggregate(adj, x, weights, reduce, kernel)


@partial(jax.jit, static_argnames=("reduce", "kernel"))
def _aggregate(adj: Block, x: Any, weights: Any, reduce: str, kernel: str) -> Any:
    check_rows("x", x, adj.num_senders, "sender")
    if weights is None:
        return adj.propagate(lambda row, *_: row, x, reduce=reduce, kernel=kernel)
    weights = jnp.asarray(weights)
    check_rows("weights", weights, len(adj.edge_ids), "edge")

    def weigh(weight: jax.Array, row: jax.Array) -> jax.Array:
        prefix = zip(weight.shape, row.shape, strict=False)
        if weight.ndim > row.ndim or any(size not in (1, wanted) for size, wanted in prefix):
            raise NearhopError(
                f"an edge's weights have shape {weight.shape} and a node's values {row.shape}; "
                "give one weight for each edge, or one for each edge and head"
            )
        return weight.reshape(weight.shape + (1,) * (row.ndim - weight.ndim)) * row

    def message(rows: Any, _: None, weight: jax.Array) -> Any:
        return jax.tree.map(partial(weigh, weight), rows)

    return adj.propagate(message, x, None, weights, reduce, kernel)

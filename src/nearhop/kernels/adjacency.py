"""The local block: edges on one device, laid out for the kernels."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, get_args

import jax
import jax.numpy as jnp
import numpy as np

from nearhop.errors import NearhopError
from nearhop.graph.block import Loops, Message
from nearhop.graph.locality import locality_order, worth_ordering
from nearhop.graph.validation import check_edges, check_rows, is_traced
from nearhop.kernels.dataflow import RECEIVER, SENDER
from nearhop.kernels.derivative import EdgeLoop, Side
from nearhop.kernels.layout import Layout, group, reordered
from nearhop.kernels.message import trace_message
from nearhop.kernels.reducers import Reducer, reducer_named
from nearhop.kernels.staged import optimise, run_stages
from nearhop.kernels.sweep import check_kernel

_STATIC = {"static": True}
_FETCH_COST = 12
"""Fetching one number along an edge takes about as long as this many dense multiply-adds."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Senders:
    """What the whole graph says of each of a block's senders.

    Attributes:
        degrees: The weight of the edges that arrive at it; each weighs 1 if there are no weights.
        loop_weights: The part of that which is self loops.
        has_loop: Whether it has a self loop.
    """

    ids: Any
    degrees: Any
    loop_weights: Any
    has_loop: Any

    def degrees_with(self, loops: Loops) -> Any:
        added = {None: 0, "add": 1, "missing": ~self.has_loop, "replace": 1 - self.loop_weights}
        return self.degrees + added[loops]


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Adjacency:
    """A `Block` held on one device. Make one with `nearhop.adjacency`; `Block` documents the rest.

    Attributes:
        by_sender: The same edges as `by_receiver`, for the backward pass.
        num_edges: How many rows edge data has.
        constant: Features that never change between steps; see `with_constant`.
        kernel: What `kernel="auto"` means for this block.
        negative: For each kind of self loops, a node whose degree is known to be negative.
    """

    by_receiver: Layout
    by_sender: Layout
    senders: Senders
    num_edges: int = field(metadata=_STATIC)
    weights: jax.Array | None = None
    constant: jax.Array | None = None
    bipartite: bool = field(default=False, metadata=_STATIC)
    kernel: str = field(default="auto", metadata=_STATIC)
    negative: tuple[tuple[Loops, int], ...] = field(default=(), metadata=_STATIC)

    @property
    def num_senders(self) -> int:
        return len(self.senders.ids)

    @property
    def num_receivers(self) -> int:
        return len(self.by_receiver.order)

    @property
    def sender_ids(self) -> jax.Array:
        return self.senders.ids

    @property
    def receiver_ids(self) -> jax.Array:
        if self.bipartite:
            return jnp.arange(self.num_receivers, dtype=np.int32)
        return self.receiver_rows(self.sender_ids)

    @property
    def edge_ids(self) -> jax.Array:
        return jnp.arange(self.num_edges, dtype=np.int32)

    @property
    def receiver_mask(self) -> jax.Array:
        return jnp.ones(self.num_receivers, bool)

    def receiver_rows(self, x: Any) -> Any:
        self._need_one_node_set("the receivers' own rows; pass the receivers' values separately")
        check_rows("x", x, self.num_senders, "sender")
        return jax.tree.map(lambda rows: rows[: self.num_receivers], x)

    def count_nodes(self) -> jax.Array:
        return self.receiver_mask.sum()

    def mean_over_nodes(self, x: jax.Array) -> jax.Array:
        check_rows("x", x, self.num_receivers, "receiver")
        real = self.receiver_mask.reshape(-1, *[1] * (x.ndim - 1))
        return jnp.where(real, x, 0).sum(0) / jnp.maximum(self.count_nodes(), 1)

    def degrees(self, loops: Loops = None) -> jax.Array:
        self._need_one_node_set("in-degrees at the senders; normalise with `weights` instead")
        _check_loops(loops)
        if (node := dict(self.negative).get(loops)) is not None:
            raise NearhopError(
                f"the weights of the edges into node {node} have a negative sum, so it has no "
                "degree to normalise by; use non-negative weights, or a model other than GCN"
            )
        return self.senders.degrees_with(loops)

    def with_weights(self, weights: Any) -> Self:
        """This whole graph with a weight on each edge, which `weights` and `degrees` then report."""
        if np.shape(weights) != (self.num_edges,):
            raise NearhopError(
                f"weights has shape {np.shape(weights)}; give a number for each of the "
                f"{self.num_edges} edges"
            )
        with jax.ensure_compile_time_eval():
            block = replace(self, weights=jnp.asarray(weights), negative=())
            if self.bipartite:
                return block
            senders = _weigh(block)
            if is_traced(senders):
                return replace(block, senders=senders)
        host = jax.tree.map(np.asarray, senders)
        below = {loops: host.degrees_with(loops) < 0 for loops in _LOOPS}
        negative = tuple((loops, int(bad.argmax())) for loops, bad in below.items() if bad.any())
        return replace(block, senders=senders, negative=negative)

    def with_constant(self, x: jax.Array) -> Self:
        """Promise that this very array is the same at every step, so `project` aggregates it first.

        The aggregate then depends on no parameter, and `nearhop.fit` computes it once.
        """
        return replace(self, constant=x)

    def reverse(self) -> Self:
        by_receiver, by_sender = self.by_sender, self.by_receiver
        if self.bipartite:
            senders = _plain_senders(self.num_receivers)
        else:
            senders = replace(self.senders, degrees=by_receiver.counts().astype(np.float32))
        block = replace(self, by_receiver=by_receiver, by_sender=by_sender, senders=senders)
        return block if self.weights is None else block.with_weights(self.weights)

    def propagate(
        self,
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
        return self._run(message, src, dst, edge, reducer_named(reduce), kernel, loops, loop_edge)

    def map_edges(
        self, function: Message, src: Any = None, dst: Any = None, edge: Any = None
    ) -> Any:
        return self._run(function, src, dst, edge, None, "auto", None, None)

    def project(
        self,
        x: jax.Array,
        matrix: jax.Array,
        reduce: str = "sum",
        *,
        weights: jax.Array | None = None,
        scale: jax.Array | None = None,
        loops: Loops = None,
    ) -> jax.Array:
        if not reducer_named(reduce).linear:
            raise NearhopError(f"a matrix does not commute with reduce={reduce!r}; use propagate")

        def message(src: Any, dst: Any, weight: Any) -> jax.Array:
            factors = [factor for factor in (src[1], dst, weight) if factor is not None]
            return src[0] * jnp.prod(jnp.stack(factors)) if factors else src[0]

        def aggregate(rows: jax.Array) -> jax.Array:
            at_receivers = None if scale is None else self.receiver_rows(scale)
            ones = None if weights is None else jnp.ones(self.num_receivers, weights.dtype)
            operands = (rows, scale), at_receivers, weights
            return self.propagate(message, *operands, reduce, loops=loops, loop_edge=ones)

        def multiply(rows: jax.Array) -> jax.Array:
            return jnp.matmul(rows, matrix, precision=jax.lax.Precision.HIGHEST)

        (before, after), fetch = matrix.shape, _FETCH_COST * len(self.by_receiver.neighbours)
        aggregate_first = (fetch + self.num_receivers * after) * before
        multiply_first = (fetch + self.num_senders * before) * after
        if x is self.constant or aggregate_first < multiply_first:
            return multiply(aggregate(x))
        return aggregate(multiply(x))

    def _run(
        self,
        message: Message,
        src: Any,
        dst: Any,
        edge: Any,
        reducer: Reducer | None,
        kernel: str,
        loops: Loops,
        loop_edge: Any,
    ) -> Any:
        check_kernel(kernel)
        _check_loops(loops)
        check_rows("src", src, self.num_senders, "sender")
        check_rows("dst", dst, self.num_receivers, "receiver")
        check_rows("edge", edge, self.num_edges, "edge")
        edges = self.num_edges
        if loops and edge is not None:
            if jax.tree.structure(loop_edge) != jax.tree.structure(edge):
                raise NearhopError("added self loops need edge data too; give loop_edge, like edge")
            check_rows("loop_edge", loop_edge, self.num_receivers, "receiver")
            edge = jax.tree.map(lambda *parts: jnp.concatenate(parts), edge, loop_edge)
            edges += self.num_receivers
        traced = trace_message(message, src, dst, edge, reducer)
        stages = optimise(traced.flow)
        kernel = self.kernel if kernel == "auto" else kernel
        loop = EdgeLoop(stages.loop, reducer, edges, kernel, bool(loops), loops == "replace")
        return run_stages(traced, stages, loop, self._sides(loops))

    def _sides(self, loops: Loops) -> dict[str, Side]:
        tables: Sequence[Any] = [np.full((1, 2), -1, np.int32)] * 2
        if loops:
            self._need_one_node_set("self loops; turn the layer's self loops off")
            own = jnp.arange(self.num_senders, dtype=np.int32)
            wanted = own < self.num_receivers
            wanted &= ~self.senders.has_loop if loops == "missing" else True
            table = jnp.stack([jnp.where(wanted, own, -1), self.num_edges + own], 1)
            tables = self.receiver_rows(table), table
        return {
            RECEIVER: Side(self.by_receiver, tables[0]),
            SENDER: Side(self.by_sender, tables[1]),
        }

    def _need_one_node_set(self, what: str) -> None:
        if self.bipartite:
            raise NearhopError(f"a bipartite block has two sets of nodes, and so has no {what}")


_LOOPS: tuple[Loops, ...] = (None, *get_args(get_args(Loops)[0]))


def _check_loops(loops: Loops) -> None:
    if loops not in _LOOPS:
        raise NearhopError(f"loops={loops!r} is unknown; use one of {_LOOPS}")


@jax.jit
def _weigh(block: Adjacency) -> Senders:
    def message(sender: jax.Array, receiver: jax.Array, weight: jax.Array) -> Any:
        weight = weight.astype(jnp.promote_types(weight.dtype, np.float32))
        return weight, jnp.where(sender == receiver, weight, 0)

    degrees, loops = block.propagate(message, block.sender_ids, block.receiver_ids, block.weights)
    return replace(block.senders, degrees=degrees, loop_weights=loops)


def _plain_senders(count: int) -> Senders:
    zeros = np.zeros(count, np.float32)
    return Senders(np.arange(count, dtype=np.int32), zeros, zeros, np.zeros(count, bool))


def adjacency(
    senders: Any,
    receivers: Any,
    num_nodes: int | tuple[int, int],
    *,
    split: str = "auto",
    kernel: str = "auto",
) -> Adjacency:
    """The block of the edges `senders[e] -> receivers[e]`, taken as given.

    Build it once, outside `jit`, where you can: it sorts the edges, and orders the work on a large
    graph for the cache. Concrete ids are validated. An edge with a traced id out of range is
    dropped, as `jax.ops.segment_sum` drops it.

    Args:
        num_nodes: The number of nodes, or (senders, receivers) for a bipartite graph.
        split: How to divide the work: equal rows ("row"), edges ("nnz") or both ("merge").
        kernel: What `kernel="auto"` means for calls on this block.
    """
    check_kernel(kernel)
    bipartite = isinstance(num_nodes, tuple | list)
    counts: Any = num_nodes if bipartite else (num_nodes, num_nodes)
    if is_traced(counts) or np.shape(counts) != (2,) or np.asarray(counts).dtype.kind not in "iu":
        raise NearhopError(
            "num_nodes must be a whole number, or a pair of them, known outside jit; "
            "use the length of the node array"
        )
    num_senders, num_receivers = map(int, counts)
    ends = [ids if is_traced(ids) else np.asarray(ids) for ids in (senders, receivers)]
    check_edges(ends[0], ends[1], num_senders, num_receivers)
    if is_traced(ends):
        xp: Any = jnp
        ends = [jnp.asarray(ids).astype(jnp.promote_types(ids.dtype, np.int32)) for ids in ends]
        valid = (
            (ends[0] >= 0) & (ends[0] < num_senders) & (ends[1] >= 0) & (ends[1] < num_receivers)
        )
        ends = [
            jnp.where(valid, ids, n)
            for ids, n in zip(ends, (num_senders, num_receivers), strict=True)
        ]
    else:
        xp = np
    senders, receivers = (ids.astype(np.int32) for ids in ends)
    by_receiver = group(receivers, senders, num_receivers, split)
    by_sender = group(senders, receivers, num_senders, split)
    facts = _plain_senders(num_senders)
    if not bipartite:
        loops = xp.where(senders == receivers, senders, num_senders)
        size = {"minlength" if xp is np else "length": num_senders + 1}
        loops = xp.bincount(loops, **size)[:-1].astype(np.float32)
        facts = Senders(
            facts.ids, xp.diff(by_receiver.offsets).astype(np.float32), loops, loops > 0
        )
        if xp is np and worth_ordering(num_senders, len(senders)):
            order = locality_order(by_receiver.offsets, by_receiver.neighbours)
            by_receiver, by_sender = (
                reordered(by, order, split) for by in (by_receiver, by_sender)
            )
    block = Adjacency(
        by_receiver, by_sender, facts, len(senders), bipartite=bipartite, kernel=kernel
    )
    return jax.device_put(block)

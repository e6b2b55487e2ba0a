"""The local block: edges on one device, laid out for the kernels."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from nearhop.errors import NearhopError, PartialBlockError
from nearhop.graph.block import Loops, Message
from nearhop.graph.validation import check_rows, is_traced, on_device
from nearhop.kernels.dataflow import RECEIVER, SENDER
from nearhop.kernels.dense import matmul
from nearhop.kernels.derivative import NO_LOOPS, EdgeLoop, Side
from nearhop.kernels.layout import Layout, ungrouped
from nearhop.kernels.message import trace_message
from nearhop.kernels.reducers import Reducer, reducer_named
from nearhop.kernels.senders import Senders, check_loops, count_senders
from nearhop.kernels.staged import Pass, local_pass, optimise, run_stages
from nearhop.kernels.sweep import check_kernel

_STATIC = {"static": True}
_LINE_FLOATS, _OFTEN = 16, 32
_FETCH_COST = 12
"""Fetching one number along an edge takes about as long as this many dense multiply-adds."""


class Active(NamedTuple):
    """The edges into the rows marked in `receivers`. Both layouts have all of the block's rows."""

    by_receiver: Layout
    by_sender: Layout
    receivers: Any


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Adjacency:
    """A `Block` held on one device. Make one with `nearhop.adjacency`; `Block` documents the rest.

    Attributes:
        by_sender: The same edges as `by_receiver`, or None in a block that has no gradients.
        senders: None if the block is bipartite.
        num_edges: How many rows edge data has.
        constant: Features that never change between steps; see `with_constant`.
        first: Which sender the first receiver is, if not the first.
        live: How many receivers, the first, are real nodes, if not all.
        active: The only edges through which a gradient can flow.
        skips_forward: Whether the forward pass keeps to `active` too.
        partial: Whether some of the graph's edges or receivers are left out, in either pass.
        kernel: What `kernel="auto"` means for this block.
    """

    by_receiver: Layout
    by_sender: Layout | None
    senders: Senders | None
    num_edges: int = field(metadata=_STATIC)
    weights: jax.Array | None = None
    constant: jax.Array | None = None
    first: jax.Array | None = None
    live: jax.Array | None = None
    active: Active | None = None
    skips_forward: bool = field(default=False, metadata=_STATIC)
    partial: bool = field(default=False, metadata=_STATIC)
    kernel: str = field(default="auto", metadata=_STATIC)

    @property
    def num_senders(self) -> int:
        return len(self.senders.ids if self.senders else self._turned().order)

    @property
    def num_receivers(self) -> int:
        return len(self.by_receiver.order)

    @property
    def sender_ids(self) -> jax.Array:
        return self.senders.ids if self.senders else jnp.arange(self.num_senders, dtype=np.int32)

    @property
    def receiver_ids(self) -> jax.Array:
        if self.senders:
            return self.receiver_rows(self.sender_ids)
        return jnp.arange(self.num_receivers, dtype=np.int32)

    @property
    def edge_ids(self) -> jax.Array:
        return jnp.arange(self.num_edges, dtype=np.int32)

    @property
    def receiver_mask(self) -> jax.Array:
        if self.live is None:
            return jnp.ones(self.num_receivers, bool)
        return jnp.arange(self.num_receivers) < self.live

    def receiver_rows(self, x: Any) -> Any:
        self._nodes("rows of the receivers among the senders'; pass their values separately")
        check_rows("x", x, self.num_senders, "sender")
        first, count = self.first, self.num_receivers
        if first is None:
            return jax.tree.map(lambda rows: rows[:count], x)
        return jax.tree.map(lambda rows: jax.lax.dynamic_slice_in_dim(rows, first, count), x)

    def count_nodes(self) -> jax.Array:
        self._need_whole_graph("a mean over nodes")
        return self._total(self.receiver_mask.sum())

    def mean_over_nodes(self, x: jax.Array) -> jax.Array:
        check_rows("x", x, self.num_receivers, "receiver")
        wide = jnp.promote_types(x.dtype, np.float32)
        if self.live is not None:
            x = jnp.where(self.receiver_mask.reshape(-1, *[1] * (x.ndim - 1)), x, 0)
        return self._total(x.sum(0, wide)) / jnp.maximum(self.count_nodes(), 1)

    def degrees(self, loops: Loops = None) -> jax.Array:
        return self._nodes("in-degrees at the senders; pass weights instead").degrees_with(loops)

    def with_weights(self, weights: Any) -> Self:
        """This graph with a weight on each edge, which `weights` and `degrees` then report."""
        if np.shape(weights) != (self.num_edges,):
            raise NearhopError(
                f"weights has shape {np.shape(weights)}; give a number for each of the "
                f"{self.num_edges} edges"
            )
        return replace(self, weights=weights)._recounted()

    def with_constant(self, x: jax.Array) -> Self:
        """Promise that this very array is the same at every step, so `project` aggregates it first.

        The aggregate then depends on no parameter, and `nearhop.fit` computes it once.
        """
        return replace(self, constant=x)

    def reverse(self) -> Self:
        self._need_whole_graph("`reverse`")
        return replace(self, by_receiver=self._turned(), by_sender=self.by_receiver)._recounted()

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

    def transform(self, x: jax.Array, matrix: jax.Array) -> jax.Array:
        return matmul(x, matrix)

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
        if np.ndim(x) != 2 or np.ndim(matrix) != 2 or x.shape[1] != len(matrix):
            raise NearhopError(
                f"project got shapes {np.shape(x)} and {np.shape(matrix)}; "
                "give x of (senders, width) and a matrix of (width, outputs)"
            )

        def message(src: Any, dst: Any, weight: Any) -> jax.Array:
            factors = [factor for factor in (src[1], dst, weight) if factor is not None]
            return src[0] * jnp.prod(jnp.stack(factors)) if factors else src[0]

        def aggregate(rows: jax.Array) -> jax.Array:
            at_receivers = None if scale is None else self.receiver_rows(scale)
            ones = None if weights is None else jnp.ones_like(weights, shape=self.num_receivers)
            operands = (rows, scale), at_receivers, weights
            # No gradient flows to a constant, and the active edges may change from step to step.
            block = replace(self, active=None) if rows is self.constant else self
            return block.propagate(message, *operands, reduce, loops=loops, loop_edge=ones)

        if x is self.constant or self._aggregates_first(*matrix.shape):
            return matmul(aggregate(x), matrix)
        width = matrix.shape[1]
        if spare := self._spare_columns(width):
            return aggregate(matmul(x, jnp.pad(matrix, ((0, 0), (0, spare)))))[:, :width]
        return aggregate(matmul(x, matrix))

    def _spare_columns(self, width: int) -> int:
        """Zeros that make a row whole cache lines, if they are few and it is fetched often."""
        spare = -width % _LINE_FLOATS
        often = len(self.by_receiver.neighbours) >= _OFTEN * self.num_senders
        return spare if often and 4 * spare <= width else 0

    def _aggregates_first(self, before: int, after: int) -> bool:
        fetch = _FETCH_COST * len(self.by_receiver.neighbours)
        # A window's senders are multiplied once for all the windows.
        senders = self.num_senders if self.first is None else self.num_receivers
        aggregate_first = (fetch + self.num_receivers * after) * before
        multiply_first = (fetch + senders * before) * after
        return aggregate_first < multiply_first

    def _total(self, value: jax.Array) -> jax.Array:
        """The sum over all devices that hold a part of the graph."""
        return value

    def _pass(self, loop: EdgeLoop, sides: dict[str, Side], edge: Any) -> Pass:
        """How to run `loop`, whose edge data the caller gave as `edge`."""
        return local_pass(loop, sides)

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
        check_loops(loops)
        check_rows("src", src, self.num_senders, "sender")
        check_rows("dst", dst, self.num_receivers, "receiver")
        check_rows("edge", edge, self.num_edges, "edge")
        edges, given = self.num_edges, edge
        if loops and edge is not None:
            if loop_edge is None:
                raise NearhopError("added self loops need edge data too; give loop_edge, like edge")
            check_rows("loop_edge", loop_edge, self.num_receivers, "receiver")
            edge = jax.tree.map(lambda *parts: jnp.concatenate(parts), edge, loop_edge)
            edges += self.num_receivers
        traced = trace_message(message, src, dst, edge, reducer)
        arrays = jax.tree.leaves((self, list(traced.arrays.values())))
        if any(jax.typeof(array).manual_axis_type.varying for array in arrays):
            raise NearhopError("to call propagate inside jax.shard_map, pass it check_vma=False")
        stages = optimise(traced.flow)
        kernel = self.kernel if kernel == "auto" else kernel
        loop = EdgeLoop(stages.loop, reducer, edges, kernel, bool(loops), loops == "replace")
        with jax.named_scope("propagate"):
            return run_stages(traced, stages, self._pass(loop, self._sides(loops), given))

    def _sides(self, loops: Loops) -> dict[str, Side]:
        sides = self._sides_of(self.by_receiver, self.by_sender, True, loops)
        if self.active is None:
            return sides
        active = self._sides_of(*self.active, loops)
        if self.skips_forward:
            return active
        return {end: side._replace(active=active[end]) for end, side in sides.items()}

    def _sides_of(
        self, by_receiver: Layout, by_sender: Layout | None, wanted: Any, loops: Loops
    ) -> dict[str, Side]:
        """These layouts, with self loops added at the senders that are `wanted`."""
        at_receivers = at_senders = jnp.asarray(NO_LOOPS)
        if loops:
            nodes = self._nodes("self loops; turn the layer's self loops off")
            sender = jnp.arange(self.num_senders, dtype=np.int32)
            receiver = sender - (0 if self.first is None else self.first)
            wanted = wanted & (receiver < self.num_receivers)
            wanted &= ~nodes.has_loop if loops == "missing" else True
            at_senders, at_receivers = (
                jnp.stack([jnp.where(wanted, other, -1), self.num_edges + receiver], 1)
                for other in (receiver, sender)
            )
            at_receivers = self.receiver_rows(at_receivers)
        return {RECEIVER: Side(by_receiver, at_receivers), SENDER: Side(by_sender, at_senders)}

    def _recounted(self) -> Self:
        """With the degrees that its edges and weights give."""
        self._need_whole_graph("changing the weights")
        weights, facts = self.weights, self.senders
        if facts:
            receivers, senders, edges = ungrouped(self.by_receiver)
            xp: Any = jnp if is_traced(edges, weights) else np
            by_slot = None if weights is None else xp.asarray(weights)[edges]
            facts = replace(
                count_senders(senders, receivers, len(facts.ids), by_slot), ids=facts.ids
            )
        with jax.ensure_compile_time_eval():
            weights = None if weights is None else jnp.asarray(weights)
        return replace(self, weights=weights, senders=on_device(facts))

    def _turned(self) -> Layout:
        if self.by_sender is None:
            raise PartialBlockError("this block was made for inference, and cannot be reversed")
        return self.by_sender

    def _nodes(self, lacking: str) -> Senders:
        if self.senders is None:
            raise NearhopError(f"a bipartite block has two sets of nodes, and so no {lacking}")
        return self.senders

    def _need_whole_graph(self, what: str) -> None:
        if self.partial:
            raise PartialBlockError(
                f"{what} needs the whole graph, and this block holds part of it; "
                "declare `couples_rows = True` on the model, and use prune=auto or prune=none"
            )

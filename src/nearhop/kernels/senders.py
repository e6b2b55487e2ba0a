"""What the whole graph says of each node. However a block is cut, it keeps its senders'."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from nearhop.errors import NearhopError
from nearhop.graph.block import Loops
from nearhop.graph.validation import is_traced

LOOPS: tuple[Loops, ...] = (None, "add", "missing", "replace")


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Senders:
    """An entry for each sender.

    Attributes:
        degrees: The weight of the edges that arrive at it; each weighs 1 if there are no weights.
        loop_weights: The part of that which is self loops.
        has_loop: Whether it has a self loop.
        negative: For each kind of added loops, a node whose degree is known to be negative.
    """

    ids: Any
    degrees: Any
    loop_weights: Any
    has_loop: Any
    negative: tuple[tuple[Loops, int], ...] = field(default=(), metadata={"static": True})

    def degrees_with(self, loops: Loops) -> Any:
        check_loops(loops)
        if (node := dict(self.negative).get(loops)) is not None:
            raise NearhopError(
                f"the weights of the edges into node {node} have a negative sum, so it has no "
                "degree to normalise by; use non-negative weights, or a model other than GCN"
            )
        if loops == "missing":
            return self.degrees + ~self.has_loop
        return self.degrees + (1 - self.loop_weights if loops == "replace" else int(loops == "add"))

    def checked(self) -> Self:
        """With `negative` filled in, from NumPy arrays."""
        below = {loops: self.degrees_with(loops) < 0 for loops in LOOPS}
        found = ((loops, int(self.ids[bad.argmax()])) for loops, bad in below.items() if bad.any())
        return replace(self, negative=tuple(found))


def check_loops(loops: Loops) -> None:
    if loops not in LOOPS:
        raise NearhopError(f"loops={loops!r} is unknown; use one of {LOOPS}")


def count_senders(senders: Any, receivers: Any, nodes: int, weights: Any = None) -> Senders:
    """The facts of a whole graph, from NumPy or traced arrays. Receiver `nodes` means no edge."""
    ids, own = np.arange(nodes, dtype=np.int32), senders == receivers
    dtype = np.float32 if weights is None else jnp.promote_types(weights.dtype, np.float32)
    weights = None if weights is None else weights.astype(dtype)
    if is_traced(senders, receivers, weights):
        weights = jnp.ones(len(own), dtype) if weights is None else weights
        sums = (weights, jnp.where(own, weights, 0), own.astype(np.int32))
        degrees, loop_weights, loops = (jax.ops.segment_sum(v, receivers, nodes) for v in sums)
        return Senders(ids, degrees, loop_weights, loops > 0)

    def total(edges: Any, values: Any) -> np.ndarray:
        chosen = None if values is None else values[edges]
        return np.bincount(receivers[edges], chosen, nodes + 1)[:nodes].astype(dtype)

    return Senders(ids, total(..., weights), total(own, weights), total(own, None) > 0).checked()

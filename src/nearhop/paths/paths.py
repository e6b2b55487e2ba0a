"""The result of pruning."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax

from nearhop.kernels.adjacency import Adjacency


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Paths(Sequence[Adjacency]):
    """A block for each layer, first layer first: `model(x[paths.nodes], paths)[paths.rows]`.

    Attributes:
        nodes: The node whose features each sender of the first block takes.
        rows: For each target, in the order given, its row among the last block's receivers.
        kept: For each layer, the shares of the graph's nodes and of its edges that are active.
    """

    blocks: tuple[Adjacency, ...]
    nodes: Any
    rows: Any
    kept: Any

    def __len__(self) -> int:
        return len(self.blocks)

    def __getitem__(self, index: Any) -> Any:
        return self.blocks[index]

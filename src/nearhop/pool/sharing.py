"""`share`: put a graph in a pool, for a training loop of your own."""

from dataclasses import dataclass
from typing import Any

from jax.sharding import Mesh

from nearhop.data.store import Store
from nearhop.graph.graph import Graph
from nearhop.graph.validation import check_count, check_graph
from nearhop.pool.block import PoolBlock
from nearhop.pool.holding import hold, partitioned
from nearhop.pool.layers import Layers
from nearhop.pool.mesh import own_devices, pool_mesh, spread
from nearhop.pool.settings import Pool
from nearhop.pool.shards import Shards


@dataclass(frozen=True, eq=False)
class Shared:
    """A graph in a pool. `x`, `blocks` and `edges` are pooled: their first axis is the devices'.

    Attributes:
        nodes: Where each node's row is, in `x` and in the outputs of every block.
    """

    x: Any
    blocks: tuple[PoolBlock, ...]
    edges: Any
    nodes: Shards
    mesh: Mesh

    def spread(self, table: Any) -> Any:
        """A pooled pytree, from one with a row for each node. Padding is zeros."""
        return spread(self.mesh, lambda device: self.nodes.part(table, device))


def share(graph: Graph | Store, pool: Pool, layers: int = 1, *, kernel: str = "auto") -> Shared:
    """Partition `graph`, and give each device its features and a block for each of `layers`."""
    check_count("layers", layers)
    if isinstance(graph, Graph):
        check_graph(graph)
    mesh = pool_mesh(pool.devices)
    holding = partitioned(hold(graph, pool, own_devices(mesh)), pool)
    planned = Layers(holding, pool, layers, kernel=kernel)
    x, blocks, edges = spread(mesh, planned.inputs)
    return Shared(x, blocks, edges, planned.plans[0].senders, mesh)

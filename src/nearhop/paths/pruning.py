"""`prune`: from a graph and its targets to a block for each layer."""

from typing import Any

from nearhop.errors import NearhopError
from nearhop.graph.graph import Graph
from nearhop.graph.validation import check_count, is_traced
from nearhop.kernels.adjacency import Adjacency
from nearhop.kernels.build import whole_block
from nearhop.paths.paths import Paths
from nearhop.paths.prepared import backward_pass, both_passes
from nearhop.paths.reach import on_host, reach, target_ids
from nearhop.paths.traced import on_the_fly


def prune(graph: Graph | Adjacency, targets: Any, layers: int, *, mode: str = "both") -> Paths:
    """Keep only the paths of at most `layers` edges that end at `targets`.

    For a model that does not couple rows, `model(x[paths.nodes], paths)[paths.rows]` has the values
    and gradients of the whole graph's outputs at the targets. Degrees, node ids and edge ids stay
    the whole graph's, and edge data is passed whole.

    With traced arguments the paths are found on the fly, and new targets do not recompile. Then all
    rows stay, so dense products are not pruned; and with a traced mask, `paths.rows` is every node.

    Args:
        graph: A `Graph`, or the `adjacency` of one, which lends its order of work to the blocks.
        targets: Node ids, which may repeat, or a boolean for each node.
        mode: "both" prunes both passes. "backward" computes every node's output, and the gradient
            of a loss that reads only the targets'.
    """
    if mode not in ("both", "backward"):
        raise NearhopError(f"mode={mode!r} is unknown; use 'both' or 'backward'")
    check_count("layers", layers)
    if not isinstance(graph, Graph) and (
        not isinstance(graph, Adjacency) or graph.senders is None or graph.partial
    ):
        raise NearhopError(
            "prune needs a Graph (see nearhop.from_jraph), or the adjacency of a whole, "
            "not bipartite, graph"
        )
    traced = is_traced(targets, graph if isinstance(graph, Adjacency) else _structure(graph))
    if mode == "both" and not traced:
        return both_passes(reach(on_host(graph), targets, layers))
    block = whole_block(graph) if isinstance(graph, Graph) else graph
    if traced:
        targets = targets if is_traced(targets) else target_ids(targets, block.num_receivers)
        return on_the_fly(block, targets, layers, forward=mode == "both")
    return backward_pass(block, reach(on_host(block), targets, layers))


def _structure(graph: Graph) -> tuple[Any, ...]:
    return graph.senders, graph.receivers, graph.weights

"""Conversion between `Graph` and `jraph.GraphsTuple`. No array is copied or changed."""

from dataclasses import replace
from typing import TYPE_CHECKING

import jax
import numpy as np

from nearhop.errors import NearhopError
from nearhop.graph.graph import Graph
from nearhop.graph.validation import is_traced

if TYPE_CHECKING:
    import jraph

# The fields that both types have under one name. The other is `x`, which jraph calls `nodes`.
SHARED = ("senders", "receivers", "edges", "globals", "n_node", "n_edge")


def from_jraph(graphs: "jraph.GraphsTuple", *, num_nodes: int | None = None) -> Graph:
    """The tuple as a graph, with `nodes` as `x`. A batch, padded or not, is one graph in parts.

    Args:
        num_nodes: The number of nodes, padding included. Needed only where `nodes` is None and
            `n_node` is traced, so that no shape tells it.
    """
    rest: Graph | None = getattr(graphs, "rest", None)
    if num_nodes is None:
        num_nodes = _count_nodes(graphs, rest)
    fields = {name: getattr(graphs, name) for name in SHARED}
    if rest is None:
        return Graph(num_nodes=num_nodes, x=graphs.nodes, **fields)
    if graphs.sizes_added and np.shape(graphs.n_node) == (1,):
        fields.update(n_node=None, n_edge=None)
    return replace(rest, num_nodes=num_nodes, x=graphs.nodes, **fields)


def to_jraph(graph: Graph) -> "jraph.GraphsTuple":
    """The graph as a tuple, with `x` as `nodes`.

    Labels, masks, weights, names and notes have no field there. A graph that has any becomes an
    `AnnotatedGraphsTuple`, which carries them beside the seven fields for `from_jraph` to restore.
    """
    import jraph

    from nearhop.graph.annotated_tuple import AnnotatedGraphsTuple

    fields = {name: getattr(graph, name) for name in SHARED}
    sizes_added = graph.n_node is None and graph.n_edge is None
    if sizes_added:
        fields["n_node"] = np.array([graph.num_nodes], np.int32)
        fields["n_edge"] = np.array([graph.num_edges], np.int32)
    plain = jraph.GraphsTuple(nodes=graph.x, **fields)
    rest = replace(graph, x=None, **dict.fromkeys(SHARED))  # type: ignore[arg-type]
    names = rest.node_ids, rest.classes, rest.columns
    if jax.tree.leaves((rest, names)) or rest.notes:
        return AnnotatedGraphsTuple.of(plain, rest, sizes_added)
    return plain


def _count_nodes(graphs: "jraph.GraphsTuple", rest: Graph | None) -> int:
    for leaf in jax.tree.leaves(graphs.nodes):
        if np.ndim(leaf):
            return len(leaf)
    if graphs.n_node is not None and not is_traced(graphs.n_node):
        return int(np.sum(np.asarray(graphs.n_node)))
    if rest is not None:
        return rest.num_nodes
    raise NearhopError(
        "the number of nodes is unknown, as nodes is None and n_node is traced or None; "
        "call from_jraph(graphs, num_nodes=...)"
    )

"""Move what depends on one endpoint, or on no edge at all, out of the edge loop."""

from dataclasses import replace
from functools import cache

from nearhop.kernels.dataflow import SHARED, Dataflow, Node
from nearhop.kernels.moves import PIECES, VIEWS
from nearhop.kernels.passes.nodes import home

# An edge waits for its rows to arrive from memory, and does these in that time for nothing.
# Hoisted, they would cost a pass over a nodes x width array.
_FREE = {
    *("add", "sub", "mul", "neg", "max", "min", "abs", "select_n", "convert_element_type"),
    *("eq", "ne", "lt", "le", "gt", "ge", "and", "or", "not"),
    *("broadcast_in_dim", *VIEWS, *PIECES),
}


def hoist(flow: Dataflow) -> Dataflow:
    """Wrap each value that is best computed beforehand in a "load" node."""

    @cache
    def costly(node: Node) -> bool:
        """Whether `node` needs real work, or is read in fewer bytes than its arguments."""
        if not node.args or not node.scopes:
            return False
        read = sum(arg.size for arg in set(node.args) if home(arg) == home(node) and arg.scopes)
        narrows = node.op not in PIECES and 4 * node.size <= 3 * read
        return (
            node.op not in _FREE or narrows or home(node) == SHARED or any(map(costly, node.args))
        )

    @cache
    def in_loop(node: Node) -> Node:
        widens = node.op in _FREE and node.size > max((a.size for a in node.args), default=0)
        if home(node) and costly(node) and not widens:
            return Node("load", node.shape, node.dtype, (node,), {"scope": home(node)})
        return replace(node, args=tuple(map(in_loop, node.args))) if node.args else node

    @cache
    def after_loop(node: Node) -> Node:
        place = in_loop if node.op == "reduce" else after_loop
        return replace(node, args=tuple(map(place, node.args))) if node.args else node

    for node in flow.nodes:  # arguments first, so that no recursion goes deep
        in_loop(node), after_loop(node), costly(node)
    return Dataflow(flow.inputs, tuple(map(after_loop, flow.outputs)))

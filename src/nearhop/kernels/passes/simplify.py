"""Remove dead and repeated work."""

from collections.abc import Hashable

from nearhop.kernels.dataflow import Dataflow, Node, walk


def simplify(flow: Dataflow) -> Dataflow:
    """Compute equal values once, and drop the inputs that no output reads."""
    seen: dict[Hashable, Node] = {}
    outputs = flow.rewrite(lambda node: seen.setdefault(node.key(id), node)).outputs
    live = set(walk(outputs))
    return Dataflow(tuple(node for node in flow.inputs if node in live), outputs)

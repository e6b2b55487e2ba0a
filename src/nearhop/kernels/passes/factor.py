"""Pull receiver-only factors out of sums: sum_e (a_e b_i) = (sum_e a_e) b_i."""

from dataclasses import replace

from nearhop.kernels.dataflow import RECEIVER, Dataflow, Node
from nearhop.kernels.passes.nodes import home, is_linear_reduction, reduced


def factor(flow: Dataflow) -> Dataflow:
    """The factor is then applied once a receiver, and its gradient needs no pass over the edges."""
    return flow.rewrite(_pull)


def _pull(node: Node) -> Node:
    if not is_linear_reduction(node) or node.args[0].op not in ("mul", "div"):
        return node
    product = node.args[0]
    if any(arg.dtype != product.dtype for arg in product.args) or product.dtype.kind != "f":
        return node
    for inside in (0, 1) if product.op == "mul" else (0,):
        if home(product.args[1 - inside]) == RECEIVER:
            args = list(product.args)
            args[inside] = _pull(reduced(node.params["reducer"], args[inside]))
            return replace(product, args=tuple(args))
    return node

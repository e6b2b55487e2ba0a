"""Move a linear map to the narrower side of a sum: sum_e (c_e a_e W + b) = (sum_e c_e a_e) W + n b.

A map of one endpoint that narrows its rows is left for `hoist`, which applies it before the sum.
"""

import operator
from dataclasses import replace

from nearhop.kernels.dataflow import RECEIVER, SHARED, Dataflow, Node, constant, trace
from nearhop.kernels.passes.nodes import as_linear_map, home, is_linear_reduction, reduced
from nearhop.kernels.reducers import Reducer


def reorder(flow: Dataflow) -> Dataflow:
    def rule(node: Node) -> Node:
        if is_linear_reduction(node):
            return _after_sum(node.params["reducer"], node.args[0], None) or node
        return node

    return flow.rewrite(rule)


def _after_sum(reducer: Reducer, value: Node, weight: Node | None) -> Node | None:
    """The reduction of `weight * value` with the map outside, or None if that gains nothing."""

    def weighted(node: Node) -> Node:
        return node if weight is None else trace(operator.mul, weight, node)

    if linear := as_linear_map(value):
        # Data that varies with the edge would otherwise cost a product on every edge; but a
        # product with one vector costs no more than adding the data up.
        per_edge = home(linear.data) is None and len(linear.matrix.shape) > 1
        if linear.data.size < value.size or per_edge:
            return linear.of(reduced(reducer, weighted(linear.data)))
    elif value.op in ("mul", "add") and all(arg.dtype == value.dtype for arg in value.args):
        for main, other in (value.args, value.args[::-1]):
            if value.op == "mul" and not other.shape:
                moved = _after_sum(reducer, main, weighted(other))
            elif value.op == "add" and home(other) in (SHARED, RECEIVER):
                if moved := _after_sum(reducer, main, weight):
                    count = reduced(reducer, weighted(constant(1, value.dtype)))
                    moved = replace(value, args=(moved, trace(operator.mul, count, other)))
            else:
                continue
            if moved:
                return moved
    return None

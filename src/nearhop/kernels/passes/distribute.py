"""Split a linear map of both endpoints into a map of each, which `hoist` can then move.

[a, b] W = a W[:k] + b W[k:], and (a - b) W = a W - b W.
"""

import operator
from collections import defaultdict
from functools import reduce

from nearhop.kernels.dataflow import Dataflow, Node, trace
from nearhop.kernels.passes.nodes import LinearMap, as_linear_map, home


def distribute(flow: Dataflow) -> Dataflow:
    return flow.rewrite(_split)


def _split(node: Node) -> Node:
    linear = as_linear_map(node)
    if linear is None or home(linear.data) is not None:
        return node
    by_home = defaultdict(list)
    for data, start, negative in _terms(linear, linear.data, 0, False):
        product = linear.of(data, start)
        by_home[home(data)].append(trace(operator.neg, product) if negative else product)
    if list(by_home) == [None]:
        return node
    # Terms of one endpoint are added first, so that an edge reads one row from each end.
    return _sum([_sum(terms) for terms in by_home.values()])


def _terms(
    linear: LinearMap, data: Node, start: int, negative: bool
) -> list[tuple[Node, int, bool]]:
    """`data` as a sum of pieces: each with its place along the contracted axis, and its sign."""
    terms = []
    if home(data) is None and data.op == "concatenate":
        if data.params["dimension"] == linear.data_axis:
            for piece in data.args:
                terms += _terms(linear, piece, start, negative)
                start += piece.shape[linear.data_axis]
    elif home(data) is None and data.op in ("add", "sub"):
        left, right = data.args
        if left.shape == right.shape:
            terms += _terms(linear, left, start, negative)
            terms += _terms(linear, right, start, negative ^ (data.op == "sub"))
            if sum(home(piece) is None for piece, _, _ in terms) > 1:
                terms = []  # two products on each edge in place of one
    return terms or [(data, start, negative)]


def _sum(terms: list[Node]) -> Node:
    return reduce(lambda a, b: trace(operator.add, a, b), terms)

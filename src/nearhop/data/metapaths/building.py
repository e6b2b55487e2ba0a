"""A metapath's subgraph and its instances. Each is sized before it is built."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import sparse

from nearhop.data.metapaths.naming import Metapath
from nearhop.errors import NearhopError
from nearhop.graph.typed import TypedGraph

_SURVEYED = 256
_COUNTABLE = 2**52


class Reached(NamedTuple):
    """Target node i is reached from `senders[offsets[i]:offsets[i + 1]]`.

    In a subgraph, the senders are nodes of the metapath's first type, and `stems` is empty. Among
    instances, they are rows of `stems`, which has an instance's nodes but for the last.
    """

    offsets: np.ndarray
    senders: np.ndarray
    stems: np.ndarray

    @property
    def receivers(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.offsets) - 1, dtype=np.int32), np.diff(self.offsets))


def steps_of(graph: TypedGraph, path: Metapath) -> list[sparse.csr_array]:
    """Each relation as a matrix with a row for each receiver, which counts repeated edges."""

    def matrix(name: str) -> sparse.csr_array:
        start, end, *ends = graph.relations[name]
        senders, receivers = (np.asarray(ids, np.int32) for ids in ends)
        shape = graph.counts[end], graph.counts[start]
        return sparse.csr_array((np.ones(len(senders), np.int32), (receivers, senders)), shape)

    return [matrix(name) for name in path.relations]


def subgraph(steps: Sequence[sparse.csr_array], name: str, limit: int) -> Reached:
    """An edge for each pair of nodes that the metapath joins, however many times it does."""
    links = [step.astype(bool) for step in reversed(steps)]
    rows = links[0].shape[0]
    # The rows of an evenly spread few tell the size, and the densest of the products on the way.
    survey = links[0][np.linspace(0, rows - 1, min(rows, _SURVEYED)).astype(int)]
    widest = 1.0
    for link in links[1:]:
        survey = survey @ link
        widest = max(widest, survey.nnz / survey.shape[0])
    check_size(name, round(survey.nnz * rows / survey.shape[0]), "edges", limit)

    pieces, edges, size = [], 0, int(np.ceil(max(limit // 4, 1) / widest))
    for start in range(0, rows, size):
        pieces.append(reduce(lambda a, b: a @ b, links[1:], links[0][start : start + size]))
        edges += pieces[-1].nnz
        if edges > limit:  # The survey missed the rows that hold the edges.
            check_size(name, edges * rows // min(start + size, rows), "edges", limit)
    product = sparse.vstack(pieces, "csc").tocsr()  # Turning it round twice sorts each row.
    return Reached(product.indptr, product.indices.astype(np.int32), np.zeros((0, 0), np.int32))


def instances(
    steps: Sequence[sparse.csr_array], name: str, limit: int, most: int | None
) -> Reached:
    """The metapath's walks, or `most` of those that end at each node, all equally likely.

    The walks that end at each node are counted, and so can be numbered. A chosen number is then
    traced back through the counts, so the walks that are left out are never listed.
    """
    walks, totals = np.ones(steps[0].shape[1]), []
    for step in steps:
        totals.append(np.append(0, np.cumsum(step.data * walks[step.indices])))
        walks = np.diff(totals[-1][step.indptr])
        if totals[-1][-1] > _COUNTABLE:
            raise NearhopError(
                f"the metapath {name} has over {_COUNTABLE:.0e} instances, too many to sample "
                "from; use a shorter one"
            )
    taken = (walks if most is None else np.minimum(walks, most)).astype(np.int64)
    check_size(name, int(taken.sum()), "instances", limit)

    offsets, nodes = np.append(0, np.cumsum(taken)), np.repeat(np.arange(len(walks)), taken)
    # Evenly spaced from a random start, the numbers are distinct.
    starts = np.random.default_rng(0).integers(np.maximum(walks, 1).astype(np.int64))
    spacing, spare = np.divmod(walks.astype(np.int64)[nodes], taken[nodes])
    turn = np.arange(len(nodes)) - offsets[nodes]
    numbers = turn * spacing + (turn * spare + starts[nodes]) // taken[nodes]

    columns, senders = [], None
    for step, total in zip(reversed(steps), reversed(totals), strict=True):
        numbers = numbers + total[step.indptr[nodes]]
        edges = total.searchsorted(numbers, "right") - 1
        each = (total[edges + 1] - total[edges]) / step.data[edges]
        nodes, numbers = step.indices[edges], (numbers - total[edges]) % each
        if senders is None:  # Instances that differ only in their last node share a stem.
            room = np.zeros(step.shape[1])
            room[nodes] = each
            keys = (np.cumsum(room) - room)[nodes] + numbers
            _, first, senders = np.unique(keys, return_index=True, return_inverse=True)
            nodes, numbers = nodes[first], numbers[first]
        columns.append(nodes)
    assert senders is not None
    return Reached(offsets, senders.astype(np.int32), np.stack(columns[::-1], 1).astype(np.int32))


def check_size(name: str, size: int, of: str, limit: int) -> None:
    if size > limit:
        fewer = "lower the model's `instances`" if of == "instances" else "use MAGNN, which samples"
        raise NearhopError(
            f"the metapath {name} would have about {size:,} {of}, and the limit is {limit:,}; "
            f"leave it out, {fewer}, or raise the model's `metapath_limit`"
        )

"""A minimum vertex cover of a bipartite graph, by a maximum matching and Koenig's theorem."""

import numpy as np
from scipy import sparse


def covered_on_the_left(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """For each edge `left[e] - right[e]`, whether the cover has its left end. Ties go left.

    The cover is the right vertices that an alternating path reaches from an unmatched left vertex,
    and the left vertices that none does.
    """
    from scipy.sparse import csgraph

    if not len(left):
        return np.zeros(0, bool)
    left, right = (np.unique(ends, return_inverse=True)[1] for ends in (left, right))
    lefts = int(left.max()) + 1
    graph = sparse.csr_array((np.ones(len(left), bool), (left, right)))
    mate = csgraph.maximum_bipartite_matching(graph, perm_type="row")

    # Each path steps to a right vertex and on to its mate. One more vertex starts them all.
    unmatched = np.setdiff1d(np.arange(lefts), mate)
    matched = mate[right] >= 0
    tails = np.append(left[matched], np.full(len(unmatched), lefts))
    heads = np.append(mate[right[matched]], unmatched)
    steps = sparse.csr_array((np.ones(len(tails), bool), (tails, heads)), (lefts + 1, lefts + 1))
    covered = np.ones(lefts + 1, bool)
    covered[csgraph.breadth_first_order(steps, lefts, return_predecessors=False)] = False
    return covered[left]

"""An order of the nodes in which those that share neighbours come together."""

import numpy as np

_MIN_NODES, _MIN_EDGES = 16_384, 1_000_000


def worth_ordering(nodes: int, edges: int) -> bool:
    """Whether a graph is too large for a CPU's private cache, and repays the work of ordering."""
    return nodes >= _MIN_NODES and edges >= _MIN_EDGES


def locality_order(offsets: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """The rows of a square CSR graph grouped by community, as an int32 permutation.

    Within a community, rows are sorted by length, which makes the end of a row easy for the
    processor to predict. Takes O(nodes) memory, and gives the same order on every run.
    """
    from nearhop.graph.communities import find_communities  # numba is slow to import

    community = find_communities(np.asarray(offsets), np.asarray(neighbours))
    return np.lexsort((np.diff(offsets), community)).astype(np.int32)

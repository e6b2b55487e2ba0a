"""Score pairs of nodes by the dot product of their outputs, in bounded memory."""

import jax
import numpy as np
from scipy import sparse

from nearhop.graph.graph import Graph

SCORES_AT_ONCE = 2**22


def pair_scores(outputs: np.ndarray, pairs: np.ndarray, chunk: int = SCORES_AT_ONCE) -> np.ndarray:
    """`outputs[u] . outputs[v]` for each row (u, v) of `pairs`: the logit that they are linked."""
    scores, step = np.empty(len(pairs), np.float32), max(chunk // outputs.shape[1], 1)
    for start in range(0, len(pairs), step):
        one, other = outputs[pairs[start : start + step].T]
        scores[start : start + step] = np.einsum("ij,ij->i", one, other)
    return scores


def best_links(
    outputs: np.ndarray, graph: Graph, top: int, chunk: int = SCORES_AT_ONCE
) -> tuple[np.ndarray, np.ndarray]:
    """Each node's `top` partners and their scores, best first, among all nodes not linked to it.

    An edge in either direction links two nodes, and no node is its own partner. A node that has too
    few candidates gets the partner -1 and the score -inf. About `chunk` scores exist at a time.
    """
    nodes, outputs = graph.num_nodes, np.asarray(outputs, np.float32)
    edges = np.ones(graph.num_edges, bool), (graph.senders, graph.receivers)
    known = sparse.csr_array(edges, shape=(nodes, nodes))
    known = known + known.T + sparse.eye_array(nodes, dtype=bool)
    top, step = min(top, nodes), max(chunk // max(nodes, 1), 1)
    partners, best = np.empty((nodes, top), np.int32), np.empty((nodes, top), np.float32)
    for start in range(0, nodes, step):
        rows = slice(start, start + step)
        scores = outputs[rows] @ outputs.T
        scores[known[rows].nonzero()] = -np.inf
        best[rows], partners[rows] = jax.lax.top_k(scores, top)
    partners[best == -np.inf] = -1
    return partners, best

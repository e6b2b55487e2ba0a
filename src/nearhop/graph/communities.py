"""Communities of bounded size, by label propagation (Raghavan, Albert and Kumara, 2007)."""

import numba
import numpy as np

_ROUNDS = 5
_VOTERS = 32  # neighbours that a node asks in a round; hubs ask other ones each time
_MAX_SIZE = 2048  # without a limit, hubs draw the whole graph into one community


def find_communities(offsets: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """A label for each row of a square CSR graph with int32 neighbours."""
    labels = np.arange(len(offsets) - 1, dtype=np.int32)
    # The same types whatever the caller holds, so that numba compiles one version.
    neighbours = neighbours.view()
    neighbours.flags.writeable = False
    work = np.ones_like(labels), np.zeros_like(labels), np.zeros(_VOTERS, np.int32)
    _propagate(offsets.astype(np.int64), neighbours, labels, *work)
    return labels


@numba.njit(cache=True, nogil=True)
def _propagate(
    offsets: np.ndarray,
    neighbours: np.ndarray,
    labels: np.ndarray,
    sizes: np.ndarray,
    votes: np.ndarray,
    heard: np.ndarray,
) -> None:
    """Each node in turn joins the commonest community around it, or the largest of those."""
    for turn in range(_ROUNDS):
        for row in range(len(labels)):
            degree = offsets[row + 1] - offsets[row]
            count = degree if degree < _VOTERS else _VOTERS
            stride = degree // count if count else 1
            start = offsets[row] + turn % stride
            for i in range(count):
                heard[i] = labels[neighbours[start + i * stride]]
            own = best = labels[row]
            most = 0
            for i in range(count):
                label = heard[i]
                votes[label] += 1
                score = votes[label] * _MAX_SIZE + sizes[label]
                if score > most and (sizes[label] < _MAX_SIZE or label == own):
                    best, most = label, score
            for i in range(count):
                votes[heard[i]] = 0
            sizes[own] -= 1
            sizes[best] += 1
            labels[row] = best

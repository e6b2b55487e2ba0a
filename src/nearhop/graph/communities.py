"""Communities of bounded size, by label propagation (Raghavan, Albert and Kumara, 2007)."""

import numba
import numpy as np


def find_communities(
    offsets: np.ndarray, neighbours: np.ndarray, rounds=4, limit=2048, sample=32
) -> np.ndarray:
    """A label for each row of a square CSR graph."""
    labels = np.arange(len(offsets) - 1, dtype=np.int32)
    # Read-only and 64-bit whatever the caller holds, so that numba compiles one version.
    offsets, neighbours = offsets.astype(np.int64), neighbours.view()
    neighbours.flags.writeable = False
    _propagate(
        offsets,
        neighbours,
        labels,
        np.ones_like(labels),
        np.zeros_like(labels),
        np.zeros(sample, np.int32),
        rounds,
        limit,
    )
    return labels


@numba.njit(cache=True, nogil=True)
def _propagate(offsets, neighbours, labels, sizes, votes, seen, rounds, limit):
    sample = len(seen)
    for turn in range(rounds):
        for row in range(len(labels)):
            start, degree = offsets[row], offsets[row + 1] - offsets[row]
            count = min(degree, sample)
            stride = degree // count if count else 1
            start += turn % stride
            for i in range(count):
                seen[i] = labels[neighbours[start + i * stride]]
            own = labels[row]
            best, most = own, 0
            for i in range(count):
                label = seen[i]
                votes[label] += 1
                score = votes[label] * limit + sizes[label]
                if score > most and (sizes[label] < limit or label == own):
                    best, most = label, score
            for i in range(count):
                votes[seen[i]] = 0
            sizes[own] -= 1
            sizes[best] += 1
            labels[row] = best

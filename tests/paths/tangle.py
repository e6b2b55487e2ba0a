"""A sparse, directed, weighted graph with self loops, duplicate edges and isolated nodes."""

import numpy as np
from jax.flatten_util import ravel_pytree

from nearhop import Graph

NODES, ISOLATED = 150, 149
TARGETS = np.array([3, 17, 40, 88, ISOLATED])


def tangle(targets=TARGETS):
    rng = np.random.default_rng(0)
    ends = rng.integers(ISOLATED, size=(2, 260))
    ends = np.c_[ends, [[5, 5, 3, 3, 5, 9], [3, 3, 3, 3, 5, 17]], ends[:, :20], ends[[0, 0], 20:40]]
    ends = rng.permutation(ends, axis=1)
    train, ids = np.isin(np.arange(NODES), targets), np.arange(NODES)
    return Graph(
        *ends,
        NODES,
        x=rng.normal(size=(NODES, 6)).astype(np.float32),
        y=ids % 3,
        train_mask=train,
        val_mask=~train & (ids % 10 == 1),
        test_mask=~train & (ids % 10 == 2),
        edges=rng.normal(size=(ends.shape[1], 4)).astype(np.float32),
        weights=rng.uniform(0.5, 2, ends.shape[1]).astype(np.float32),
    )


def kept_by_search(graph, targets, layers):
    """Each layer's shares of nodes and edges, first layer first, from a search over sets."""
    pairs = list(zip(graph.senders.tolist(), graph.receivers.tolist(), strict=True))
    reached, kept = set(np.asarray(targets).tolist()), []
    for _ in range(layers):
        senders = [sender for sender, receiver in pairs if receiver in reached]
        reached |= set(senders)
        kept.append([len(reached) / graph.num_nodes, len(senders) / len(pairs)])
    return np.array(kept[::-1])


def assert_agree(found, expected):
    """Each of the results, taken whole, is within 1e-4 of its norm."""
    for other, right in zip(found, expected, strict=True):
        other, right = (np.asarray(ravel_pytree(tree)[0]) for tree in (other, right))
        assert np.linalg.norm(other - right) <= 1e-4 * np.linalg.norm(right)

"""A small generated graph, so that a first run needs no download."""

from dataclasses import replace

import numpy as np

from nearhop.data.transforms import undirected
from nearhop.graph.graph import Graph

CLASSES = 6
COMMUNITIES = 24
COMMUNITY_SIZE = 100
FEATURES = 32
EDGES_PER_NODE = 6
SHARE_WITHIN_COMMUNITY = 0.8
# The length of a class's mean feature vector, against noise of 1 in each column. One node's
# features then say little about its class, and the mean over its neighbours says much.
SIGNAL = 1.1


def demo_graph(seed: int = 0, communities: int = COMMUNITIES) -> Graph:
    """Communities with uneven degrees and shuffled ids. A node's class is its community's."""
    rng = np.random.default_rng(seed)
    nodes = communities * COMMUNITY_SIZE
    members = rng.permutation(nodes).astype(np.int32).reshape(communities, COMMUNITY_SIZE)
    community = np.argsort(members, axis=None) // COMMUNITY_SIZE

    senders = np.repeat(np.arange(nodes), EDGES_PER_NODE)
    stays = rng.random(len(senders)) < SHARE_WITHIN_COMMUNITY
    reached = np.where(stays, community[senders], rng.integers(communities, size=len(senders)))
    # Squaring favours each community's first members, which become its hubs.
    receivers = members[reached, (rng.random(len(senders)) ** 2 * COMMUNITY_SIZE).astype(int)]

    y = (community % CLASSES).astype(np.int32)
    means = rng.standard_normal((CLASSES, FEATURES))
    means *= SIGNAL / np.linalg.norm(means, axis=1, keepdims=True)
    turn = rng.permutation(nodes)
    train_end, val_end = nodes // 5, 2 * nodes // 5
    graph = Graph(
        senders,
        receivers,
        nodes,
        x=(means[y] + rng.standard_normal((nodes, FEATURES))).astype(np.float32),
        y=y,
        train_mask=turn < train_end,
        val_mask=(turn >= train_end) & (turn < val_end),
        test_mask=turn >= val_end,
    )
    note = f"Generated {communities} undirected communities in {CLASSES} classes from seed {seed}."
    return replace(undirected(graph), notes=(note,))

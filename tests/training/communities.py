"""A small graph of three communities, whose noisy features need the edges to be classified."""

import numpy as np

from nearhop.graph.graph import Graph


def communities(nodes=120):
    rng = np.random.default_rng(0)
    y, part = np.arange(nodes) % 3, np.arange(nodes) * 3 // nodes
    linked = np.triu(rng.random((nodes, nodes)) < np.where(y == y[:, None], 0.25, 0.01), 1)
    senders, receivers = np.nonzero(linked | linked.T)
    x = (np.eye(3, 10)[y] + rng.normal(0, 1, (nodes, 10))).astype(np.float32)
    return Graph(senders, receivers, nodes, x, y, part == 0, part == 1, part == 2)

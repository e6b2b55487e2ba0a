"""Seeded graphs of awkward kinds. All have the sizes asked for, so one program runs on each."""

import numpy as np


def _uniform(rng, num_senders, num_receivers, edges):
    return rng.integers(num_senders, size=edges), rng.integers(num_receivers, size=edges)


def _empty_rows(rng, num_senders, num_receivers, edges):
    """The first rows, the last rows and most of those between have no edge."""
    live = (rng.choice(np.arange(2, n - 2), n // 4) for n in (num_senders, num_receivers))
    return tuple(rng.choice(nodes, edges) for nodes in live)


def _hubs(rng, *sizes):
    """One sender and one receiver each have most of the edges."""
    return tuple(np.where(rng.random(len(ids)) < 0.8, ids[0], ids) for ids in _uniform(rng, *sizes))


def _one_row(rng, num_senders, num_receivers, edges):
    return np.zeros(edges, int), np.full(edges, num_receivers - 1)


def _duplicates(rng, *sizes):
    chosen = rng.integers(9, size=sizes[-1])
    return tuple(ids[chosen] for ids in _uniform(rng, *sizes))


def _self_loops(rng, num_senders, num_receivers, edges):
    senders, receivers = _uniform(rng, num_senders, num_receivers, edges)
    looped = (senders % 2 == 0) & (senders < num_receivers) & (rng.random(edges) < 0.5)
    return senders, np.where(looped, senders, receivers)


def _sorted(rng, *sizes):
    return tuple(map(np.sort, _uniform(rng, *sizes)))


KINDS = {
    kind.__name__[1:]: kind
    for kind in (_uniform, _empty_rows, _hubs, _one_row, _duplicates, _self_loops, _sorted)
}


def graph(kind, num_senders, num_receivers, edges, seed=0):
    return KINDS[kind](np.random.default_rng(seed), num_senders, num_receivers, edges)

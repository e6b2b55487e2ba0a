"""The sampler against plain Python on the edge list."""

from collections import Counter
from itertools import combinations

import numpy as np
import pytest

from nearhop import NearhopError
from nearhop.sampling import Neighbors, Sampler, topology
from nearhop.sampling.capacity import holding, needed, usual_capacity
from nearhop.sampling.prefetch import prefetched

NODES = 200
SENDERS, RECEIVERS = (np.random.default_rng(0).random((2, 1500)) ** 2 * NODES).astype(int)


@pytest.fixture(scope="module")
def sampler():
    return Sampler(topology(SENDERS, RECEIVERS, NODES))


def star(leaves):
    return Sampler(topology(np.arange(1, leaves + 1), np.zeros(leaves, int), leaves + 2))


def edges_of(sample):
    return [sorted(hop.edge_ids.tolist()) for hop in sample.hops]


@pytest.mark.parametrize("fanout", [(3, 2), (40, 0, 1), (-1, -1)])
def test_every_node_reached_draws_its_own_distinct_edges(sampler, fanout):
    seeds = np.array([[0, 7], [7, 150]])
    sample = sampler(seeds, fanout, (1, 2))
    assert (sample.nodes[sample.seeds] == seeds).all()
    assert len(set(sample.nodes)) == len(sample.nodes)
    reached = {0, 7, 150}
    for hop, most in zip(sample.hops, fanout, strict=True):
        receivers, counts = sample.nodes[: len(reached)], np.diff(hop.offsets)
        degrees = np.bincount(RECEIVERS, minlength=NODES)[receivers]
        assert (counts == (degrees if most < 0 else np.minimum(degrees, most))).all()
        assert len(set(hop.edge_ids)) == len(hop.edge_ids)
        assert (RECEIVERS[hop.edge_ids] == np.repeat(receivers, counts)).all()
        assert (SENDERS[hop.edge_ids] == sample.nodes[hop.senders]).all()
        reached |= set(SENDERS[hop.edge_ids])
        assert set(sample.nodes[: hop.reached]) == reached


@pytest.mark.parametrize("fanout", [-1, 99])
def test_a_star_gives_each_edge_once(fanout):
    assert edges_of(star(5)([0], [fanout])) == [[0, 1, 2, 3, 4]]


def test_an_isolated_seed_has_no_edges():
    sample = star(5)([6], [3, 3])
    assert edges_of(sample) == [[], []] and sample.nodes.tolist() == [6]


def test_each_pair_of_four_neighbours_is_as_likely():
    sampler = star(4)
    pairs = Counter(tuple(edges_of(sampler([0], [2], [step]))[0]) for step in range(6000))
    assert set(pairs) == set(combinations(range(4), 2))
    assert all(abs(count - 1000) <= 150 for count in pairs.values())


def test_a_large_fanout_is_uniform_too():
    sampler = star(100)
    drawn = np.concatenate([sampler([0], [40], [step]).hops[0].edge_ids for step in range(1000)])
    assert abs(np.bincount(drawn) - 400).max() < 70


def test_the_parts_of_a_batch_sample_what_the_whole_does(sampler):
    whole, first, second = (
        edges_of(sampler(seeds, (3, 2), [5])) for seeds in ([0, 1, 2, 3], [3, 1], [2, 0])
    )
    assert whole == [sorted({*a, *b}) for a, b in zip(first, second, strict=True)]
    assert whole != edges_of(sampler([0, 1, 2, 3], (3, 2), [6]))


def test_threads_change_no_sample(sampler):
    def draw(step):
        return sampler(np.arange(50), (3, 3), [step]).nodes.tolist()

    assert list(prefetched(draw, range(40), 4)) == [draw(step) for step in range(40)]


@pytest.mark.parametrize("seeds", [[-1], [NODES], [0.5], [2**32]])
def test_seeds_must_be_nodes(sampler, seeds):
    with pytest.raises(NearhopError, match="node ids"):
        sampler(seeds, [1])


def test_a_sample_that_overflows_gets_a_larger_size(sampler):
    trials = [sampler([190 + i], (2, 2), [i]) for i in range(8)]
    usual = usual_capacity(trials, sampler.topology)
    assert {holding([trial], usual, sampler.topology) for trial in trials} == {usual}
    large = sampler(np.arange(100), (-1, -1))
    larger = holding([large], usual, sampler.topology)
    assert (np.concatenate(larger) >= np.concatenate(needed(large))).all()
    assert max(larger.nodes) <= NODES


@pytest.mark.parametrize(
    "arguments", [([],), (5,), ([-2],), ([1.5],), ("15",), ([True],), ([1], 0)]
)
def test_settings_are_checked(arguments):
    with pytest.raises(NearhopError, match=r"sampler\."):
        Neighbors(*arguments)


def test_the_default_fanout_suits_the_model():
    assert [Neighbors().fanout_for(hops) for hops in (2, 4)] == [(15, 10), (15, 10, 5, 5)]

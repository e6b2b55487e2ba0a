import numpy as np

from nearhop.cache import batch_probabilities
from nearhop.cache.choice import Choice
from nearhop.cache.ranking import static_rows
from nearhop.sampling import Sampler, topology

# Node 0 receives from 1 to 4, node 1 from 5, and node 5 from 6. The hub 7 sends to 8 to 11.
SAMPLER = Sampler(topology([1, 2, 3, 4, 5, 6, 7, 7, 7, 7], [0, 0, 0, 0, 1, 5, 8, 9, 10, 11], 12))
TRAIN = np.array([0])


def test_probabilities_are_those_of_the_sampler_on_a_tree():
    samples = (SAMPLER(TRAIN, (2, 1), [step]).nodes for step in range(2000))
    seen = np.bincount(np.concatenate([*samples]), minlength=12) / 2000
    np.testing.assert_allclose(batch_probabilities(SAMPLER, TRAIN, 1, (2, 1)), seen, atol=0.04)


def test_only_degree_holds_what_no_batch_can_reach():
    def held(cache, count):
        return static_rows(SAMPLER, Choice("host", cache, count), (2, 1), 1, TRAIN).tolist()

    assert held("degree", 1) == [7] and held("reachable", 1) == [0]
    assert held("reachable", 12) == [0, 1, 2, 3, 4, 5]

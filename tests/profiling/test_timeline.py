"""Sharing out wall time, against a count over single ticks."""

from types import SimpleNamespace

import numpy as np
import pytest

from nearhop.profiling.timeline import shares
from nearhop.profiling.trace import Span, Step

RANKS = [SimpleNamespace(opcode=opcode) for opcode in ("dot", "all-reduce", "while")] + ["transfer"]


@pytest.mark.parametrize("seed", range(5))
def test_each_instant_goes_to_the_first_rank_that_is_running(seed):
    rng = np.random.default_rng(seed)
    starts, ranks = rng.integers(0, 200, 30), rng.integers(0, 4, 30)
    ends = starts + rng.integers(0, 20, 30)
    expected, idle = np.zeros(30), 0
    for tick in range(10, 190):
        running = (starts <= tick) & (tick < ends)
        if running.any():
            first = running & (ranks == ranks[running].min())
            expected += first / first.sum()
        idle += not running.any()
    spans = [Span(*bounds, RANKS[rank]) for *bounds, rank in zip(starts, ends, ranks, strict=True)]
    found, unused = shares(Step(10, 190, spans))
    np.testing.assert_allclose(found, expected, atol=1e-9)
    assert unused == idle


def test_a_step_in_which_nothing_ran():
    found, idle = shares(Step(1, 3, []))
    assert (len(found), idle) == (0, 2)

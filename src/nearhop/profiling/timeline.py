"""Share out a step's wall time among the things that ran in it, so that the shares add up to it."""

import numpy as np

from nearhop.profiling.stages import is_collective
from nearhop.profiling.trace import Span, Step
from nearhop.profiling.work import CONTAINERS

_COMPUTING, _FINISHING, _EXCHANGING, _LOOPING, _HOST = range(5)


def _rank(span: Span) -> int:
    if isinstance(span.what, str):
        return _HOST
    if span.what.opcode in CONTAINERS:
        return _LOOPING
    if is_collective(span.what):
        return _EXCHANGING
    return _FINISHING if span.tail else _COMPUTING


def shares(step: Step) -> tuple[np.ndarray, float]:
    """The seconds of each span, and those in which nothing ran.

    Each instant is divided equally among the running spans of the first rank that has any. So an
    exchange, or the host's work, costs only the time that no kernel hides.
    """
    bounds = np.array([span[:2] for span in step.spans]).reshape(-1, 2).clip(step.start, step.end)
    times = np.unique(np.r_[step.start, bounds.ravel(), step.end])
    first, last = np.searchsorted(times, bounds.T)
    ranks = np.array([_rank(span) for span in step.spans])
    free, seconds = np.diff(times), np.zeros(len(bounds))
    for rank in np.unique(ranks):
        own = ranks == rank
        opened, closed = (np.bincount(at[own], minlength=len(times)) for at in (first, last))
        running = np.cumsum(opened - closed)[:-1]
        earned = np.r_[0, np.cumsum(free / np.maximum(running, 1))]
        seconds[own] = earned[last[own]] - earned[first[own]]
        free = np.where(running > 0, 0, free)
    return seconds, float(free.sum())

"""Which nodes a static cache holds."""

from collections.abc import Sequence

import numpy as np

from nearhop.cache.choice import Choice
from nearhop.sampling.sampler import Sampler


def static_rows(
    sampler: Sampler,
    choice: Choice,
    fanout: Sequence[int],
    share: float,
    train: np.ndarray,
    present: np.ndarray | bool = False,
) -> np.ndarray:
    """The rows that are best worth caching, in their order, apart from those marked `present`.

    `degree` counts the edges that a row sends. The others go by `batch_probabilities`, and leave
    out the rows that no batch can need.
    """
    if not choice.static:
        return np.empty(0, np.int32)
    if choice.cache == "degree":
        scores = 1 + sampler.spread(np.ones(sampler.topology.num_nodes))
    else:
        scores = batch_probabilities(sampler, train, share, fanout)
    scores = np.where(present, 0, scores)
    ranked = np.argsort(-scores, kind="stable")[: min(choice.static, np.count_nonzero(scores))]
    return np.sort(ranked).astype(np.int32)


def batch_probabilities(
    sampler: Sampler, train: np.ndarray, share: float, fanout: Sequence[int]
) -> np.ndarray:
    """For each row, the probability p that a batch reaches it, taking all draws as independent.

    An example of `train` is in the batch with probability `share`. Each hop multiplies 1 - p(u)
    by the product, over the edges u -> v, of 1 - p(v) min(1, fanout / degree(v)), as SALIENT++
    does (Kaler et al., 2023). p is 0 exactly where sampling from the rows `train` cannot reach.
    """
    degrees = np.maximum(np.diff(sampler.topology.offsets), 1)
    uses = np.bincount(np.ravel(train), minlength=len(degrees))
    # Logarithms of 1 - p keep the smallest probabilities apart from 0.
    absent = uses * _log_absent(share)
    for count in fanout:
        drawn = 1 if count < 0 else np.minimum(1, count / degrees)
        absent = absent + sampler.spread(_log_absent(-np.expm1(absent) * drawn))
    return -np.expm1(absent)


def _log_absent(probability: np.ndarray | float) -> np.ndarray:
    return np.log1p(-np.minimum(probability, 1 - 1e-15))

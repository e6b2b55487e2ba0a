"""How batches are to be sampled."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nearhop.errors import NearhopError
from nearhop.graph.validation import MAX_ID, check_count

_USUAL_FANOUT = (15, 10, 5)


@dataclass(frozen=True)
class Neighbors:
    """Train on batches of examples, each with a uniform sample of its neighbourhood.

    Attributes:
        fanout: The most edges that a node draws at each hop, the seeds' hop first; -1 takes all.
            None is 15, 10, 5, 5, ... for as many hops as the model has.
        batch: Training examples in a step, over all devices.
    """

    fanout: Sequence[int] | None = None
    batch: int = 1024

    def __post_init__(self) -> None:
        check_count("sampler.batch", self.batch)
        if self.fanout is None:
            return
        if not isinstance(self.fanout, Sequence | np.ndarray) or not len(self.fanout):
            raise NearhopError(
                f"sampler.fanout is {self.fanout!r}; give a number for each layer, such as [15, 10]"
            )
        for count in self.fanout:
            check_count("a number in sampler.fanout", count, least=-1)
        object.__setattr__(self, "fanout", tuple(min(int(k), MAX_ID) for k in self.fanout))

    def fanout_for(self, hops: int | None) -> tuple[int, ...]:
        """The fan-outs for a model that reaches `hops` edges away, or does not say (None)."""
        if self.fanout is None:
            if hops is None:
                raise NearhopError(
                    "the model declares no `hops`, so give sampler.fanout a number for each layer"
                )
            return (_USUAL_FANOUT + _USUAL_FANOUT[-1:] * hops)[:hops] or (0,)
        if hops is not None and len(self.fanout) != max(hops, 1):
            raise NearhopError(
                f"sampler.fanout is {list(self.fanout)}, but the model has {hops} layers; "
                "give a number for each layer, or change model.layers"
            )
        return tuple(self.fanout)

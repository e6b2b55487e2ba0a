"""How long the collectives of a traced program would take on a fabric.

Each device has a link of its own, into a network with no bottleneck. A collective takes
`steps x latency + bytes / bandwidth`, with the bytes that one device sends,
and the steps of the usual algorithms (Thakur, Rabenseifner and Gropp, 2005).
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from jax.extend import core

from nearhop.errors import NearhopError
from nearhop.pool.traffic import traffic


@dataclass(frozen=True)
class Fabric:
    """The bandwidth of each device's link, in Gbit/s each way, and the latency of a message.

    Without `duplex`, a device sends and receives in turn, as JAX's collectives on CPUs do.
    """

    gigabits: float
    microseconds: float
    duplex: bool = True

    def __post_init__(self) -> None:
        if not (self.gigabits > 0 and self.microseconds >= 0):
            raise NearhopError(f"{self} is no fabric; give a bandwidth above 0, and a latency")

    def seconds(self, size: float, steps: int = 1) -> float:
        bits = 8 * size * (1 if self.duplex else 2)
        return steps * self.microseconds / 1e6 + bits / (self.gigabits * 1e9)


def network_seconds(collectives: Iterable[core.JaxprEqn], devices: int, fabric: Fabric) -> float:
    """When the last device has done them all in order. A `ppermute` holds up only its pairs."""
    clocks, doublings = np.zeros(devices), math.ceil(math.log2(devices))
    for eqn in collectives:
        name, sent = eqn.primitive.name, traffic([eqn], devices).total()
        if name == "ppermute":
            pairs = np.array(eqn.params["perm"])
            ends = clocks[pairs].max(axis=1, keepdims=True) + fabric.seconds(sent / len(pairs))
            np.maximum.at(clocks, pairs, ends)
        else:
            steps = {"all_to_all": devices - 1, "psum": 2 * doublings}.get(name, doublings)
            clocks[:] = clocks.max() + fabric.seconds(sent / devices, steps)
    return float(clocks.max())

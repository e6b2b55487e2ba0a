"""The fastest arithmetic and the fastest reading that this machine was seen to do."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from nearhop.kernels.build import adjacency
from nearhop.kernels.dense import matmul
from nearhop.kernels.operator import aggregate

_FOOTPRINTS = (2**18, 2**22, 2**24, 2**26, 2**28)
_WIDTH, _DEGREE, _LEAST_EDGES = 64, 256, 2**19
_LONG_ENOUGH = 0.004
"""Seconds, beside which the time to start a product does not count."""


@dataclass(frozen=True)
class Roofline:
    """Measured rates, which a kernel can beat by a little. They are not the maker's limits.

    Attributes:
        flops: Float32 operations a second, in a large square product.
        bandwidths: Bytes a second in a sequential pass, by the bytes that the pass keeps to.
    """

    flops: float
    bandwidths: dict[int, float]

    def bandwidth(self, footprint: float) -> float:
        """For data of this size, which decides the cache that it fits in."""
        sizes, rates = zip(*sorted(self.bandwidths.items()), strict=True)
        return float(np.interp(np.log(max(footprint, 1)), np.log(sizes), rates))

    def memory_seconds(self, moved: float, footprint: float) -> float:
        """The least time to move bytes that lie in `footprint`. A second read may be cached."""
        return max(footprint / self.bandwidth(footprint), moved / max(self.bandwidths.values()))

    def times(self, devices: int) -> "Roofline":
        rates = {size: devices * rate for size, rate in self.bandwidths.items()}
        return Roofline(devices * self.flops, rates)


@cache
def measure_roofline() -> Roofline:
    """Of the default device, once for the process. It takes a few seconds."""
    return Roofline(_peak_flops(), {size: _bandwidth(size) for size in _FOOTPRINTS})


def _peak_flops() -> float:
    size = 1024
    while (seconds := _best(jax.jit(matmul), *[_ones(size, size)] * 2)) < _LONG_ENOUGH:
        size *= 2
    return 2 * size**3 / seconds


def _bandwidth(footprint: int) -> float:
    """The better of XLA's sum of two arrays, and a sum over rows that are read in order."""
    rows = footprint // (4 * _WIDTH)
    slots = np.arange(max(rows, _LEAST_EDGES), dtype=np.int32)
    in_order = adjacency(slots % rows, slots // _DEGREE, (rows, len(slots) // _DEGREE))
    read = slots.nbytes * (_WIDTH + 1) / _best(aggregate, in_order, _ones(rows, _WIDTH))
    thirds = [_ones(rows // 3, _WIDTH) for _ in range(2)]
    return max(read, 3 * thirds[0].nbytes / _best(jnp.add, *thirds))


def _ones(*shape: int) -> jax.Array:
    return jax.device_put(np.ones(shape, np.float32))


def _best(function: Callable[..., Any], *args: Any, calls: int = 7) -> float:
    def seconds() -> float:
        start = time.perf_counter()
        jax.block_until_ready(function(*args))
        return time.perf_counter() - start

    return min(seconds() for _ in range(calls))

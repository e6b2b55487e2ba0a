"""Move nodes between devices, to even out work and rows together, which METIS's one weight cannot.

Each node in turn goes where this is least: the links cut, plus a price times the squared excess
load, for every device and kind of load. `links` is a symmetric graph with no loops. `sizes` has a
row for each node and a column for each kind, in shares of a device's mean load.
"""

import numba
import numpy as np
from scipy.sparse import csr_array

_ROUNDS = 48
_FIRST_PRICE = 0.05  # in units of a device's links
_PROHIBITIVE = 1e30


def balanced(
    links: csr_array, sizes: np.ndarray, owners: np.ndarray, devices: int, limits: np.ndarray
) -> np.ndarray:
    """Raise the prices until no load is above its limit. The first kind has the last word."""
    owners, loads = owners.astype(np.int32), _loads(sizes, owners, devices)
    graph, highest = _arrays(links), np.maximum(limits, sizes.max(axis=0))
    prices = np.full(len(limits), _FIRST_PRICE * max(links.sum(), 1) / devices)
    for turn in range(_ROUNDS):
        broken = loads.max(axis=0) > highest
        broken[1:] &= turn < _ROUNDS // 2
        if not broken.any():
            break
        _move(*graph, sizes, owners, loads, (1 + 2 * limits) / 3, prices, turn)
        prices[broken] *= 2
    return owners


def polished(links: csr_array, sizes: np.ndarray, owners: np.ndarray, devices: int) -> np.ndarray:
    """Cut fewer links, with no load above the present largest of its kind."""
    owners, loads = owners.astype(np.int32), _loads(sizes, owners, devices)
    graph, largest = _arrays(links), loads.max(axis=0)
    for turn in range(2):
        _move(*graph, sizes, owners, loads, largest, np.full(len(largest), _PROHIBITIVE), turn)
    return owners


def _loads(sizes: np.ndarray, owners: np.ndarray, devices: int) -> np.ndarray:
    return np.stack([np.bincount(owners, kind, devices) for kind in sizes.T], axis=1)


def _arrays(links: csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The same types whatever SciPy chose, so that numba compiles one version."""
    narrow = (array.astype(np.int32, copy=False) for array in (links.indices, links.data))
    return links.indptr.astype(np.int64), *narrow


@numba.njit(cache=True, nogil=True)
def _move(
    offsets: np.ndarray,
    neighbours: np.ndarray,
    strengths: np.ndarray,
    sizes: np.ndarray,
    owners: np.ndarray,
    loads: np.ndarray,
    free: np.ndarray,
    prices: np.ndarray,
    turn: int,
) -> None:
    """A node considers its own device, one more in rotation, and those of its neighbours."""
    devices, kinds = loads.shape
    ties, choices = np.zeros(devices, np.int64), np.zeros(devices + 2, np.int64)
    for node in range(len(owners)):
        choices[0], choices[1], count = owners[node], (node + turn) % devices, 2
        for edge in range(offsets[node], offsets[node + 1]):
            device = owners[neighbours[edge]]
            if ties[device] == 0:
                choices[count], count = device, count + 1
            ties[device] += strengths[edge]
        for kind in range(kinds):
            loads[owners[node], kind] -= sizes[node, kind]
        most = -np.inf
        for device in choices[:count]:
            gain = float(ties[device])
            for kind in range(kinds):
                excess = loads[device, kind] - free[kind]
                before, after = max(excess, 0.0), max(excess + sizes[node, kind], 0.0)
                gain -= prices[kind] * (after * after - before * before)
            if gain > most:
                owners[node], most = device, gain
        for device in choices[:count]:
            ties[device] = 0
        for kind in range(kinds):
            loads[owners[node], kind] += sizes[node, kind]

"""Send a different number of rows between each pair of devices, in collectives of fixed shapes.

One `all_to_all` carries as much of every pair's rows as it can with little padding. What is left
goes in rounds of `ppermute`, each among pairs that have about as much left.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from nearhop.pool.mesh import AXIS

_FREE_ROWS = 8
"""Padding for each pair that costs less than one more message would."""
_COMMON_PADDING = 0.025
"""The share of all rows that the `all_to_all` may add."""
_ALIKE = 1.25
"""The ratio between classes of sizes. A round joins pairs of two neighbouring classes."""


class Round(NamedTuple):
    """Each (source, destination) of `pairs` sends `rows` rows."""

    pairs: tuple[tuple[int, int], ...]
    rows: int


@dataclass(frozen=True)
class Schedule:
    """A buffer has `common` slots for each device, and then the slots of each round."""

    devices: int
    common: int
    rounds: tuple[Round, ...]

    @property
    def slots(self) -> int:
        return self.devices * self.common + sum(turn.rows for turn in self.rounds)

    @property
    def rows_sent(self) -> int:
        """Between all devices, with padding."""
        in_rounds = sum(len(turn.pairs) * turn.rows for turn in self.rounds)
        return self.devices * (self.devices - 1) * self.common + in_rounds

    def send(self, buffer: jax.Array, back: bool = False) -> jax.Array:
        """What this device receives when each sends its `buffer`, or returns it if `back`."""
        start, parts = self.devices * self.common, []
        if start:
            parts.append(jax.lax.all_to_all(buffer[:start], AXIS, 0, 0, tiled=True))
        for pairs, rows in self.rounds:
            turned = [pair[::-1] for pair in pairs] if back else pairs
            parts.append(jax.lax.ppermute(buffer[start : start + rows], AXIS, turned))
            start += rows
        return jnp.concatenate(parts)


def schedule(
    sources: np.ndarray, destinations: np.ndarray, devices: int
) -> tuple[Schedule, np.ndarray, np.ndarray]:
    """A schedule for rows that are sorted by those two, and each row's slot at both ends."""
    pair = sources * devices + destinations
    sizes = np.bincount(pair, minlength=devices**2)
    rank = np.arange(len(pair)) - (np.cumsum(sizes) - sizes)[pair]
    common = _common(sizes[~np.eye(devices, dtype=bool).ravel()])
    rounds, starts = _rounds(np.maximum(sizes - common, 0), devices)
    if devices == 2 and common:  # half of an all_to_all's buffer would go nowhere
        slots = np.where(rank < common, rank, starts[pair] + rank)
        return Schedule(2, 0, (Round(((0, 1), (1, 0)), common), *rounds)), slots, slots
    later = (devices - 1) * common + starts[pair] + rank
    sent, received = (
        np.where(rank < common, other * common + rank, later) for other in (destinations, sources)
    )
    return Schedule(devices, common, rounds), sent, received


def _common(sizes: np.ndarray) -> int:
    """The largest of `sizes` to which the smaller ones are cheaply padded."""
    sizes = np.sort(sizes)
    padding = sizes * np.arange(1, len(sizes) + 1) - np.cumsum(sizes)
    allowed = _COMMON_PADDING * sizes.sum() + _FREE_ROWS * np.count_nonzero(sizes)
    return int(sizes[padding <= allowed][-1])


def _rounds(sizes: np.ndarray, devices: int) -> tuple[tuple[Round, ...], np.ndarray]:
    """Put each pair, large ones first, in the first fitting round in which both ends are free."""
    (pairs,) = np.nonzero(sizes)
    sources, destinations = np.divmod(pairs, devices)
    scaled = np.log(sizes[pairs] + 4 * _FREE_ROWS) / np.log(_ALIKE)
    classes = (scaled.max(initial=0) - scaled).astype(int)
    # Pairs at one distance round the ring never clash, so taken together they fill rounds.
    order = np.lexsort(((destinations - sources) % devices, classes))
    sending, receiving = [0] * devices, [0] * devices  # a bit for each round
    members: list[list[tuple[int, int]]] = []
    opened: list[int] = []
    first = 0
    for source, destination, kind in np.stack([sources, destinations, classes], 1)[order].tolist():
        while first < len(opened) and opened[first] < kind - 1:
            first += 1
        busy = sending[source] | receiving[destination] | ((1 << first) - 1)
        bit = ~busy & (busy + 1)
        if bit >> len(members):
            members.append([])
            opened.append(kind)
        members[bit.bit_length() - 1].append((source, destination))
        sending[source] |= bit
        receiving[destination] |= bit

    rounds, starts, start = [], np.zeros_like(sizes), 0
    for turn in members:
        chosen = np.array(turn) @ [devices, 1]
        rounds.append(Round(tuple(turn), int(sizes[chosen].max())))
        starts[chosen] = start
        start += rounds[-1].rows
    return tuple(rounds), starts

"""Where each row of a table lives: on which device, and in which row there."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import jax
import numpy as np


@dataclass(frozen=True)
class Shards:
    """Item i is row `rows[i]` of device `owners[i]`, unless it is left out.

    Attributes:
        counts: How many items each device has. Those with `rows >= counts[owners]` are left out.
    """

    owners: np.ndarray
    rows: np.ndarray
    counts: np.ndarray

    @property
    def devices(self) -> int:
        return len(self.counts)

    @cached_property
    def capacity(self) -> int:
        """How many rows every device's array has."""
        return max(int(self.counts.max()), 1)

    @property
    def places(self) -> np.ndarray:
        """Each item's row among those of all devices, one after another."""
        return (self.owners * self.capacity + self.rows).astype(np.int32)

    def members(self, device: int) -> np.ndarray:
        """The items in the rows of `device`."""
        items = np.flatnonzero((self.owners == device) & (self.rows < self.counts[device]))
        members = np.empty(len(items), np.int32)
        members[self.rows[items]] = items
        return members

    def part(self, table: Any, device: int) -> Any:
        """The rows of `device`, from a pytree with a row for each item."""
        members = self.members(device)
        return self.padded(jax.tree.map(lambda rows: np.asarray(rows).take(members, 0), table))

    def padded(self, rows: Any) -> Any:
        """One device's rows, with zeros after them up to the capacity."""

        def pad(array: np.ndarray) -> np.ndarray:
            return np.pad(array, [(0, self.capacity - len(array))] + [(0, 0)] * (array.ndim - 1))

        return jax.tree.map(pad, rows)

    def collect(self, pooled: Any) -> Any:
        """A row for each item, from a pooled pytree that this process can read whole."""
        return jax.tree.map(lambda array: np.asarray(array)[self.owners, self.rows], pooled)

    def prefix(self, kept: np.ndarray) -> Self:
        """With only the items marked in `kept`, which must come first on every device."""
        return replace(self, counts=np.bincount(self.owners[kept], minlength=self.devices))


def shards(owners: np.ndarray, devices: int, priority: np.ndarray | None = None) -> Shards:
    """Number each device's items in their order, those of a higher `priority` first."""
    owners = np.asarray(owners, np.int32)
    # Short keys are sorted by counting.
    keys = [owners.astype(np.min_scalar_type(devices))]
    order = np.lexsort(keys if priority is None else [-priority, *keys])
    counts = np.bincount(owners, minlength=devices)
    rows = np.empty(len(owners), np.int32)
    rows[order] = np.arange(len(owners)) - np.repeat(np.cumsum(counts) - counts, counts)
    return Shards(owners, rows, counts)

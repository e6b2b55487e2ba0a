"""Rows that their owners lend: how they reach the borrower, and how results find their way home."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from nearhop.graph.validation import MAX_ID
from nearhop.pool.schedule import Schedule, schedule
from nearhop.pool.shards import shards


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Link:
    """One device's end of a loan.

    Attributes:
        rows: Its own row in each slot of the buffer that it sends, or one out of range.
        schedule: None if it lends only to itself.
    """

    rows: Any
    schedule: Schedule | None = field(metadata={"static": True})

    def fetch(self, own: Any) -> Any:
        """The rows that this device borrows, from a pytree of every device's `own`."""
        with jax.named_scope("exchange"):
            return self._send(take(own, self.rows), back=False)

    def give_back(self, borrowed: Any) -> Any:
        """For each of `rows`, what its borrower has in that slot of the pytree `borrowed`."""
        with jax.named_scope("exchange"):
            return self._send(borrowed, back=True)

    def _send(self, tree: Any, back: bool) -> Any:
        """Arrays of one type travel side by side."""
        if self.schedule is None:
            return tree
        leaves, structure = jax.tree.flatten(tree)
        for dtype in dict.fromkeys(leaf.dtype for leaf in leaves):
            alike = [i for i, leaf in enumerate(leaves) if leaf.dtype == dtype]
            widths = [math.prod(leaves[i].shape[1:]) for i in alike]
            joined = jnp.concatenate([leaves[i].reshape(len(self.rows), -1) for i in alike], 1)
            parts = jax.lax.split(self.schedule.send(joined, back), widths, axis=1)
            for i, part in zip(alike, parts, strict=True):
                leaves[i] = part.reshape(leaves[i].shape)
        return jax.tree.unflatten(structure, leaves)


def take(tree: Any, rows: Any) -> Any:
    return jax.tree.map(lambda a: a.at[rows].get(mode="clip", wrap_negative_indices=False), tree)


class Loan(NamedTuple):
    """All devices' ends of a link, on the host: each lent row's owner, row and slot."""

    owners: np.ndarray
    rows: np.ndarray
    slots: np.ndarray
    size: int
    schedule: Schedule | None

    def link(self, device: int) -> Link:
        rows, own = np.full(self.size, MAX_ID, np.int32), self.owners == device
        rows[self.slots[own]] = self.rows[own]
        return Link(rows, self.schedule)


def lend(
    owners: np.ndarray, rows: np.ndarray, borrowers: np.ndarray, devices: int
) -> tuple[Loan, np.ndarray]:
    """The loan that meets these requests, each row once, and each request's slot at its borrower.

    Either every borrower is the owner, or none is.
    """
    pairs = owners.astype(np.int64) * devices + borrowers
    keys, request = np.unique(pairs << 31 | rows, return_inverse=True)
    (owners, borrowers), rows = np.divmod(keys >> 31, devices), keys & MAX_ID
    if owners[0] == borrowers[0]:
        kept = shards(owners, devices)
        return Loan(owners, rows, kept.rows, kept.capacity, None), kept.rows[request]
    found, sent, received = schedule(owners, borrowers, devices)
    return Loan(owners, rows, sent, found.slots, found), received.astype(np.int32)[request]

"""Bringing each device the feature rows of its share of a sampled batch, from their owners."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from nearhop.cache import table
from nearhop.cache.feeds import Fetched, Finder, page_rows
from nearhop.pool.lookup import gather
from nearhop.pool.mesh import on_each, spread
from nearhop.pool.shards import shards
from nearhop.sampling.blocks import Features
from nearhop.sampling.padding import Padded


class PooledFeed:
    """A device's table has its own rows, then its static cache of remote ones, then a batch's room.

    Every process keeps every device's directory. So all know how many exchanges a batch takes,
    and only the training thread ever communicates.
    """

    def __init__(
        self,
        x: np.ndarray,
        mesh: Mesh,
        owners: np.ndarray,
        static: Sequence[np.ndarray],
        reuse: bool,
        batch_rows: int,
    ) -> None:
        homes = shards(owners, mesh.size)
        self._mesh, self._owners, self.static = mesh, owners, max(map(len, static))
        self._page = page_rows(-(-batch_rows // mesh.size))
        held = np.full((mesh.size, homes.capacity + self.static), -1, np.int32)
        for device, remote in enumerate(static):
            held[device, : homes.counts[device]] = homes.members(device)
            held[device, homes.capacity :][: len(remote)] = remote
        self._finders = [Finder(ids, len(x), reuse, batch_rows, len(x)) for ids in held]
        self._rows = self._grown(spread(mesh, lambda d: x[held[d]]), self._finders[0].slots)
        self._places = jax.device_put(homes.places, NamedSharding(mesh, PartitionSpec()))

        def exchange(entries: Any, places: jax.Array) -> jax.Array:
            rows, (ids, slots) = entries
            return table.write(rows, slots, gather(rows[: homes.capacity], places, ids, self._page))

        on_all = on_each(exchange, mesh)
        self._exchange = jax.jit(lambda rows, page, at: on_all((rows, page), at), donate_argnums=0)
        row_bytes = self._rows.nbytes // (mesh.size * self._rows.shape[1])
        self._page_bytes = mesh.size * (mesh.size - 1) * self._page * row_bytes

    def like(self, nodes: jax.Array) -> Features:
        return Features(self._rows, nodes)

    def fetch(self, shares: Sequence[Padded]) -> Fetched:
        found = [find(share) for find, share in zip(self._finders, shares, strict=True)]
        turns = [self._turns(one.missing) for one in found]
        count = max(int(turn.max(initial=-1)) for turn in turns) // self._page + 1

        def pages_of(device: int) -> list[tuple[np.ndarray, ...]]:
            """Each page asks every owner for the same number of rows."""
            _, missing, places = found[device]
            page, turn = np.divmod(turns[device], self._page)
            pages = np.full((count, 2, self._mesh.size * self._page), -1, np.int32)
            pages[page, :, self._owners[missing] * self._page + turn] = np.c_[missing, places]
            return list(map(tuple, pages))

        slots, pages = spread(self._mesh, lambda d: (found[d].slots, pages_of(d)))
        size = self._finders[0].slots

        def deliver() -> Features:
            if size > self._rows.shape[1]:
                self._rows = self._grown(self._rows, size)
            for page in pages:
                # Virtual devices share threads, which queued collectives could all hold, waiting.
                self._rows = self._exchange(self._rows, page, self._places).block_until_ready()
            return Features(self._rows, slots)

        return Fetched(deliver, sum(map(len, turns)), count * self._page_bytes)

    def _turns(self, ids: np.ndarray) -> np.ndarray:
        """For each id, how many earlier ones have its owner."""
        return shards(self._owners[ids], self._mesh.size).rows

    def _grown(self, rows: jax.Array, slots: int) -> jax.Array:
        return jax.jit(on_each(lambda own: table.padded(own, slots), self._mesh))(rows)

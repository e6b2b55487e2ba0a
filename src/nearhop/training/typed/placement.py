"""Which row of which device each node, or each (group, node) pair, takes.

Every device has the same capacity, so device d's row r is row `d * capacity + r` of the whole.
"""

from collections.abc import Callable
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from nearhop.graph.typed_blocks import Pairs
from nearhop.kernels.adjacency import Adjacency
from nearhop.kernels.layout import Layout, group, with_room
from nearhop.pool.shards import shards

_TILES_A_GROUP, _SMALLEST_TILE, _LARGEST_TILE = 4, 8, 256


@dataclass(frozen=True)
class Rows:
    """Item i is in row `places[i]`, among `count` rows on all the devices."""

    places: np.ndarray
    count: int

    def spread(self, values: np.ndarray, padding: Any) -> np.ndarray:
        """A value for each item -> a value for each row."""
        rows = np.full(self.count, padding, values.dtype)
        rows[self.places] = values
        return rows


@dataclass(frozen=True)
class Placement:
    """The defaults are one device with no room to spare.

    Attributes:
        owners: Each node's device.
        room: The capacity to give to so many rows or edges.
        pooled: Makes a block whose edges cross devices, from the arguments of `link`.
        tile: The rows in a tile, where that must not depend on the edges.
    """

    kernel: str
    devices: int = 1
    owners: np.ndarray | None = None
    axis: str | None = None
    room: Callable[[int], int] = int
    pooled: Callable[..., Any] | None = None
    tile: int | None = None

    def owner(self, nodes: np.ndarray) -> np.ndarray:
        return np.zeros(len(nodes), np.int32) if self.owners is None else self.owners[nodes]

    def prefixes(self, nodes: np.ndarray, counts: list[int]) -> list[Rows]:
        """Rows for `nodes[:count]`, for rising counts. On a device each is a prefix of the next."""
        owners, capacity, found = self.owner(nodes), 1, []
        ranks = shards(owners, self.devices).rows
        for count in counts:
            capacity = max(capacity, self.room(int(ranks[:count].max(initial=0)) + 1))
            found.append(Rows(owners[:count] * capacity + ranks[:count], self.devices * capacity))
        return found

    def tiles(self, groups: np.ndarray, nodes: np.ndarray) -> tuple[Rows, np.ndarray]:
        """Rows for (group, node) pairs, each with its node, and the group of each tile."""
        count = int(groups.max(initial=0)) + 1
        cells = self.owner(nodes) * count + groups
        _, ranks, sizes = astuple(shards(cells, self.devices * count))
        typical = len(cells) // max(int(np.count_nonzero(sizes)) * _TILES_A_GROUP, 1)
        tile = self.tile or min(max(2 ** typical.bit_length() // 2, _SMALLEST_TILE), _LARGEST_TILE)
        needed = -(-sizes.reshape(self.devices, count) // tile)
        capacity = self.room(max(int(needed.sum(1).max()), 1))
        first = needed.cumsum(1) - needed + capacity * np.arange(self.devices)[:, None]
        places = first.ravel()[cells] * tile + ranks
        tiles = Rows(places // tile, self.devices * capacity)
        return Rows(places.astype(np.int32), tiles.count * tile), tiles.spread(groups, 0)

    def pairs(
        self, inward: tuple[Any, Any], outward: tuple[Any, Any], counts: list[int], groups: Any
    ) -> Pairs:
        """`counts` has the numbers of sender rows, pair rows and result rows."""
        return Pairs(self.link(*inward, *counts[:2]), self.link(*outward, *counts[1:]), groups)

    def link(self, senders: np.ndarray, receivers: np.ndarray, *counts: int) -> Any:
        """The bipartite block of these edges between rows."""
        if self.pooled:
            return self.pooled(senders, receivers, *counts)
        return self.local(senders, receivers, *counts, edges=self.room(len(senders)))

    def local(self, senders: Any, receivers: Any, *counts: int, edges: int) -> Adjacency:
        """A bipartite block on one device, with room for `edges` edges, in NumPy's arrays."""

        def side(rows: np.ndarray, others: np.ndarray, count: int) -> Layout:
            layout = group(np.asarray(rows, np.int32), np.asarray(others, np.int32), count, "auto")
            return layout if edges == len(rows) else with_room(layout, edges)

        sides = side(receivers, senders, counts[1]), side(senders, receivers, counts[0])
        return Adjacency(*sides, None, edges, kernel=self.kernel)

"""Bringing each batch's feature rows to one device."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

from nearhop.cache import table
from nearhop.cache.choice import Choice
from nearhop.graph.aligned import aligned_empty
from nearhop.sampling.blocks import Features
from nearhop.sampling.padding import Padded
from nearhop.sampling.prefetch import THREADS, prefetched
from nearhop.sampling.source import Source

_PAGES, _LEAST_PAGE = 32, 32
"""Missing rows travel in pages of one size, so their number compiles nothing and pads little."""
_FILL_BYTES = 2**24
_LEAST_SHARE = 256


class Fetched(NamedTuple):
    """A batch on its way.

    Attributes:
        deliver: Gives the features. Call it on the training thread, once, and in order.
        missing: How many of the batch's rows had to be fetched.
        bytes: The size of the arrays that carry them.
    """

    deliver: Callable[[], Features]
    missing: int
    bytes: int


class Feed(Protocol):
    @property
    def static(self) -> int:
        """How many rows a device's static cache holds."""

    def like(self, nodes: Any) -> Features:
        """The shapes that a batch of these `nodes` will get."""

    def fetch(self, shares: Sequence[Padded]) -> Fetched:
        """Start on each device's share. It may run ahead on another thread, but in order."""


@dataclass(frozen=True, eq=False)
class Resident:
    """Every row is on the device."""

    x: jax.Array
    static = 0

    def like(self, nodes: np.ndarray) -> Features:
        return Features(self.x, nodes)

    def fetch(self, shares: Sequence[Padded]) -> Fetched:
        return Fetched(partial(Features, self.x, jax.device_put(shares[0].nodes)), 0, 0)


@dataclass(frozen=True, eq=False)
class Uncached:
    """Every row of every batch is copied, by `threads` threads."""

    x: np.ndarray
    threads: int
    static = 0

    def like(self, nodes: np.ndarray) -> Features:
        dtype = jax.dtypes.canonicalize_dtype(self.x.dtype)
        return Features(jax.ShapeDtypeStruct((len(nodes), *self.x.shape[1:]), dtype), None)

    def fetch(self, shares: Sequence[Padded]) -> Fetched:
        rows = jax.device_put(gathered(self.x, shares[0].nodes, self.threads))
        return Fetched(partial(Features, rows, None), int(shares[0].reached), rows.nbytes)


class Finder:
    """A cache's directory, kept up to date with a stream of batches, and grown when one needs it.

    At most `others` nodes are not among `static`.
    """

    def __init__(
        self, static: np.ndarray, num_nodes: int, reuse: bool, batch_rows: int, others: int
    ) -> None:
        self._others = others
        self._directory = _directory(static, num_nodes, min(batch_rows, others), reuse)

    @property
    def slots(self) -> int:
        return len(self._directory.nodes)

    def __call__(self, sample: Padded) -> table.Lookup:
        """The lookup of the next batch, with `missing` and `places` unpadded and on the host."""
        ids = sample.nodes.copy()
        ids[sample.reached :] = -1
        if (slots := self._directory.static + min(len(ids), self._others)) > self.slots:
            self._directory = table.with_slots(self._directory, slots)
        self._directory, found = _lookup(self._directory, ids)
        missing, places = jax.device_get(found[1:])
        count = np.count_nonzero(missing >= 0)
        return table.Lookup(found.slots, missing[:count], places[:count])


class Cached:
    """Only the rows that the device's cache lacks are copied."""

    def __init__(
        self, x: np.ndarray, threads: int, static: np.ndarray, reuse: bool, batch_rows: int
    ) -> None:
        self._x, self._threads, self.static = x, threads, len(static)
        self._page = page_rows(batch_rows)
        self._find = Finder(static, len(x), reuse, batch_rows, len(x) - len(static))
        # The static rows arrive in pieces, so that the host never holds a second copy of them.
        self._rows = _padded(x[:0], self._find.slots)
        size = min(_FILL_BYTES // max(x[:1].nbytes, 1) + 1, max(len(static), 1))
        for start in range(0, len(static), size):
            places = np.arange(size, dtype=np.int32) + min(start, len(static) - size)
            rows = gathered(x, static[places], threads)
            self._rows = _write(self._rows, places, rows).block_until_ready()

    def like(self, nodes: np.ndarray) -> Features:
        return Features(self._rows, nodes)

    def fetch(self, shares: Sequence[Padded]) -> Fetched:
        slots, missing, places = self._find(shares[0])
        spare, size = (0, -len(missing) % self._page), self._find.slots
        places = np.pad(places, spare, constant_values=-1).reshape(-1, self._page)
        rows = gathered(self._x, np.pad(missing, spare), self._threads)
        rows = rows.reshape(*places.shape, *rows.shape[1:])
        pages = jax.device_put(list(zip(places, rows, strict=True)))

        def deliver() -> Features:
            if size > len(self._rows):
                self._rows = _padded(self._rows, size)
            for page in pages:
                self._rows = _write(self._rows, *page)
            return Features(self._rows, slots)

        return Fetched(deliver, len(missing), sum(rows.nbytes for _, rows in pages))


def feed_of(source: Source, choice: Choice, static: np.ndarray, batch_rows: int) -> Feed:
    """The feed of one device, whose static cache holds the rows `static`."""
    x, threads = np.asarray(source.x), source.readers
    if choice.features == "device":
        return Resident(jax.device_put(x, may_alias=not source.stored))
    if choice.features == "store":
        source.expect_random_rows()
    elif source.stored:
        x, threads = x.copy(), THREADS
    if choice.cache == "none":
        return Uncached(x, threads)
    return Cached(x, threads, static, choice.reuse, batch_rows)


def page_rows(batch_rows: int) -> int:
    return min(batch_rows, max(1, batch_rows // (_PAGES * _LEAST_PAGE)) * _LEAST_PAGE)


def gathered(x: np.ndarray, rows: np.ndarray, threads: int) -> np.ndarray:
    """`x[rows]`. Several threads keep a disk busy, where one would wait for each row in turn."""
    found = aligned_empty((len(rows), *x.shape[1:]), x.dtype)
    size = max(-(-len(rows) // threads), _LEAST_SHARE)

    def take(start: int) -> None:
        share = slice(start, start + size)
        np.take(np.asarray(x), rows[share], 0, found[share], "clip")

    list(prefetched(take, range(0, len(rows), size), threads))
    return found


@partial(jax.jit, static_argnums=(1, 2, 3))
def _directory(static: jax.Array, nodes: int, room: int, reuse: bool) -> table.Directory:
    return table.init(static, static, nodes, room, reuse).directory


_padded = jax.jit(table.padded, static_argnums=1)
_lookup = jax.jit(table.lookup, donate_argnums=0)
_write = jax.jit(table.write, donate_argnums=0)

"""Which device works each edge of a layer, and which rows travel. It needs no device."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nearhop.kernels.dataflow import EDGE, RECEIVER, SENDER
from nearhop.paths.reach import Edges, unshared
from nearhop.pool.cover import covered_on_the_left
from nearhop.pool.link import Loan, lend
from nearhop.pool.shards import Shards

_WORTH_GATHERING = 0.3
"""A crossing that touches at most this share of a device's own rows works on a copy of them."""


class Work(NamedTuple):
    """Edges that `workers` work, between rows that they own or get through `loans`.

    Attributes:
        edges: Between the worker's rows.
        targets: Each edge's receiver in the whole graph.
        counts: How many edges each device works. Another process's may be missing from `edges`.
        rows: How many rows the workers have, for SENDER and RECEIVER.
        borrows: The end that is on another device, if one is.
    """

    workers: np.ndarray
    edges: Edges
    targets: np.ndarray
    counts: np.ndarray
    rows: dict[str, int]
    loans: dict[str, Loan]
    borrows: str = ""


@dataclass(frozen=True)
class Plan:
    """One layer's edges: those within a device, and routes for the rest, the preferred first."""

    senders: Shards
    receivers: Shards
    inner: Work
    routes: tuple[tuple[Work, ...], ...]

    @property
    def edges_per_device(self) -> np.ndarray:
        """How many edges each device works, on the first route."""
        return sum((work.counts for work in self.routes[0]), self.inner.counts)


def plan(
    edges: Edges,
    senders: Shards,
    receivers: Shards,
    exchange: str = "auto",
    share: Callable[[np.ndarray], np.ndarray] = unshared,
) -> Plan:
    """Plan `edges`, whose `ids` are their rows in the edge data of their receivers' owners.

    Args:
        exchange: "push", "auto", or anything else to pull.
        share: If each process has only the edges into its own nodes, joins an array of each's.
    """
    devices = senders.devices
    sources, destinations = senders.owners[edges.senders], receivers.owners[edges.receivers]
    within = sources == destinations
    own, workers = edges.only(within), sources[within]
    inner = Work(
        workers,
        Edges(senders.rows[own.senders], receivers.rows[own.receivers], own.ids),
        own.receivers,
        share(np.bincount(workers, minlength=devices)[None]).sum(0),
        {SENDER: senders.capacity, RECEIVER: receivers.capacity},
        {},
    )
    cut = Edges(*map(share, edges.only(~within)))

    def route(pulled: np.ndarray) -> tuple[Work, ...]:
        parts = {SENDER: cut.only(pulled), RECEIVER: cut.only(~pulled)}
        return tuple(
            _crossing(p, senders, receivers, end) for end, p in parts.items() if len(p.ids)
        )

    routes = [route(np.full(len(cut.ids), exchange != "push"))]
    if exchange == "auto":
        raw = cut.senders.astype(np.int64) * devices + receivers.owners[cut.receivers]
        partial = cut.receivers.astype(np.int64) * devices + senders.owners[cut.senders]
        if not (pulled := covered_on_the_left(raw, partial)).all():
            routes.insert(0, route(pulled))
    return Plan(senders, receivers, inner, tuple(routes))


def _crossing(edges: Edges, senders: Shards, receivers: Shards, borrows: str) -> Work:
    devices, ends = senders.devices, {SENDER: senders, RECEIVER: receivers}
    nodes = {SENDER: edges.senders, RECEIVER: edges.receivers}
    owners = {end: ends[end].owners[nodes[end]] for end in ends}
    places = {end: ends[end].rows[nodes[end]] for end in ends} | {EDGE: edges.ids}
    rows = {end: ends[end].capacity for end in ends}
    kept = RECEIVER if borrows == SENDER else SENDER
    workers, loans = owners[kept], {}

    touched = np.zeros(len(ends[kept].owners), bool)
    touched[nodes[kept]] = True
    few = ends[kept].prefix(touched).capacity <= _WORTH_GATHERING * rows[kept]
    for end in (borrows, kept) if few else (borrows,):
        loans[end], places[end] = lend(owners[end], places[end], workers, devices)
        rows[end] = loans[end].size
    if borrows == RECEIVER:  # edge data lives with the receiver
        loans[EDGE], places[EDGE] = lend(owners[RECEIVER], edges.ids, workers, devices)
    counts = np.bincount(workers, minlength=devices)
    return Work(workers, Edges(*places.values()), edges.receivers, counts, rows, loans, borrows)

"""From a plan to one device's block. Every device's has the same shapes."""

import numpy as np

from nearhop.graph.locality import locality_order, worth_ordering
from nearhop.kernels.adjacency import Active
from nearhop.kernels.dataflow import RECEIVER, SENDER
from nearhop.kernels.derivative import NO_LOOPS, Side
from nearhop.kernels.layout import Layout, group, reordered, with_room
from nearhop.pool.block import PoolBlock
from nearhop.pool.near_data import Crossing
from nearhop.pool.plan import Plan, Work


def local_block(
    plan: Plan, device: int, ids: np.ndarray, active: np.ndarray | None = None, kernel: str = "auto"
) -> PoolBlock:
    """The block of `device`, in NumPy arrays. It is bipartite until it is given `senders`.

    Args:
        ids: For each row of this device's edge data, padding too, its edge in the whole graph.
        active: For each receiver of the whole graph, whether a gradient can reach it.
    """
    inner = _layouts(plan.inner, device, order=plan.senders.owners is plan.receivers.owners)
    routes = tuple(
        tuple(_crossing(work, device, active) for work in route) for route in plan.routes
    )
    crossed = {end: np.zeros(rows, bool) for end, rows in plan.inner.rows.items()}
    for crossing in routes[0]:
        for end, marks in crossed.items():
            if end in crossing.links:
                rows = crossing.links[end].rows
                marks[rows[rows < len(marks)]] = True
            else:
                marks |= np.diff(crossing.sides[end].layout.offsets) > 0
    backward = None
    if active is not None:
        layouts = _layouts(plan.inner, device, active)
        backward = Active(layouts[RECEIVER], layouts[SENDER], plan.senders.part(active, device))
    return PoolBlock(
        inner[RECEIVER],
        inner[SENDER],
        None,
        len(ids),
        live=plan.receivers.counts[device].astype(np.int32),
        active=backward,
        kernel=kernel,
        routes=routes,
        crossed=crossed,
        ids=ids,
    )


def _crossing(work: Work, device: int, active: np.ndarray | None) -> Crossing:
    sides = {end: Side(layout, NO_LOOPS) for end, layout in _layouts(work, device).items()}
    if active is not None:
        for end, layout in _layouts(work, device, active).items():
            sides[end] = sides[end]._replace(active=Side(layout, NO_LOOPS))
    links = {scope: loan.link(device) for scope, loan in work.loans.items()}
    return Crossing(links, sides, work.borrows)


def _layouts(
    work: Work, device: int, active: np.ndarray | None = None, order: bool = False
) -> dict[str, Layout]:
    """The edges of `device` by each end. To `order` them, receivers must be the first senders."""
    own = work.workers == device
    senders, receivers, ids = work.edges.only(own if active is None else own & active[work.targets])
    layouts = {
        RECEIVER: group(receivers, senders, work.rows[RECEIVER], "row", ids),
        SENDER: group(senders, receivers, work.rows[SENDER], "row", ids),
    }
    if order and worth_ordering(work.rows[SENDER], len(ids)):
        _, offsets, neighbours, *_ = layouts[RECEIVER]
        square = np.pad(offsets, (0, work.rows[SENDER] - work.rows[RECEIVER]), "edge")
        rows = locality_order(square, neighbours)
        for end, layout in layouts.items():
            layouts[end] = reordered(layout, rows[rows < work.rows[end]], "row")
    return {end: with_room(layout, int(work.counts.max())) for end, layout in layouts.items()}

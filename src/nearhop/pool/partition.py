"""Which device owns each row of a graph."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nearhop.graph.validation import check_choice, check_count
from nearhop.pool.settings import PARTITIONS

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_BUSIEST = 1.08  # the most work that `metis` leaves on a device, over the mean
_ROW_SHARE = 0.1  # what the rows themselves weigh together, over all their work
_FEWEST_ROWS = 8  # on each device: with fewer, METIS prints complaints and leaves parts empty


@dataclass(frozen=True)
class Partition:
    """A partition for `prepare` to keep in a store."""

    devices: int
    method: str = "metis"

    def __post_init__(self) -> None:
        check_count("pool.devices", self.devices)
        check_choice("pool.partition", self.method, PARTITIONS)

    def owners(self, offsets: np.ndarray, senders: np.ndarray) -> np.ndarray:
        return partition(offsets, senders, self.devices, self.method)


def partition(
    offsets: np.ndarray,
    senders: np.ndarray,
    devices: int,
    method: str = "metis",
    work: np.ndarray | None = None,
) -> np.ndarray:
    """The int32 owner of each row of a square graph in compressed rows, the same on every run.

    Args:
        method: `metis` cuts few edges and balances the work, `rows` gives contiguous ranges of
            equal work, and `hash` scatters the rows. A device may be left with no row.
        work: What each row costs its owner, by default its number of edges. It may be 0.
    """
    check_count("pool.devices", devices)
    check_choice("pool.partition", method, PARTITIONS)
    rows = len(offsets) - 1
    if devices == 1 or rows == 0:
        return np.zeros(rows, np.int32)
    if method == "hash":
        return _hashed(rows, devices)
    work = np.asarray(np.diff(offsets) if work is None else work, np.float64)
    if not work.any():
        work = np.ones(rows)
    if method == "rows":
        return _ranges(work, devices)
    links = _links(offsets, senders)
    weights = work + _ROW_SHARE * work.mean()
    owners = _metis(links, weights, devices) if _divisible(weights, devices) else None
    return _levelled(links, work, _ranges(weights, devices) if owners is None else owners, devices)


def _hashed(rows: int, devices: int) -> np.ndarray:
    """A multiplication, a shift and a multiplication, so that no pattern in the ids survives."""
    mixed = np.arange(rows, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    return ((mixed >> np.uint64(32)) % np.uint64(devices)).astype(np.int32)


def _ranges(work: np.ndarray, devices: int) -> np.ndarray:
    """Each row goes to the equal share of the work in which its middle lies."""
    middles = np.cumsum(work) - work / 2
    return np.minimum(middles * devices / work.sum(), devices - 1).astype(np.int32)


def _links(offsets: np.ndarray, senders: np.ndarray) -> "csr_array":
    """The symmetric graph with neither loops nor repeated edges."""
    from scipy.sparse import csr_array

    rows = len(offsets) - 1
    senders = senders[: offsets[-1]]
    apart = senders != np.repeat(np.arange(rows, dtype=senders.dtype), np.diff(offsets))
    backward = csr_array((apart, senders, offsets), (rows, rows)).T.tocsr()
    backward.sum_duplicates()
    return backward + backward.T.tocsr()  # The sum keeps no False.


def _divisible(weights: np.ndarray, devices: int) -> bool:
    return len(weights) >= _FEWEST_ROWS * devices


def _metis(links: "csr_array", weights: np.ndarray, devices: int) -> np.ndarray:
    import pymetis

    index = pymetis.zero_copy_dtype()
    # A row heavier than half a share would leave a bisection with nothing on one side.
    weights = np.minimum(weights, weights.sum() / (2 * devices))
    found = pymetis.part_graph(
        devices,
        pymetis.CSRAdjacency(links.indptr.astype(index), links.indices.astype(index)),
        vweights=np.ceil(weights * (2**30 / weights.sum())).astype(index),
        recursive=False,
        options=pymetis.Options(seed=0, ufactor=20),
    )
    return np.asarray(found.vertex_part, np.int32)


def _levelled(links: "csr_array", work: np.ndarray, owners: np.ndarray, devices: int) -> np.ndarray:
    """Move rows from the busiest device to the idlest, first those that cut the fewest links."""
    loads = np.bincount(owners, work, devices)
    limit = max(_BUSIEST * loads.mean(), work.max())
    for _ in range(8 * devices):
        busiest, idlest = loads.argmax(), loads.argmin()
        if loads[busiest] <= limit:
            break
        rows = np.flatnonzero((owners == busiest) & (work > 0) & (work <= limit - loads[idlest]))
        if not len(rows):
            break
        cut = links[rows] @ ((owners == busiest).astype(np.float32) - (owners == idlest))
        rows = rows[np.argsort(cut / work[rows], kind="stable")]
        moved = np.cumsum(work[rows])
        enough = np.searchsorted(moved, loads[busiest] - limit) + 1
        count = min(enough, np.searchsorted(moved, limit - loads[idlest], "right"))
        owners[rows[:count]] = idlest
        loads[[busiest, idlest]] += -moved[count - 1], moved[count - 1]
    return owners

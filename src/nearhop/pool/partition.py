"""Which device owns each row of a graph."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nearhop.graph.locality import worth_ordering
from nearhop.graph.validation import check_choice, check_count
from nearhop.pool.settings import PARTITIONS

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_LIMITS = np.array([1.04, 1.2])  # the most work, and the most rows, of a device over the mean
_WEIGHTS = np.array([1, 0.2])  # how the two make METIS's one weight
_FEWEST = 8  # nodes for each device: with fewer, METIS prints complaints and leaves parts empty
_COARSE_ROWS = 8192  # rows for each device, from which whole communities are small enough to deal


@dataclass(frozen=True)
class Partition:
    """A partition for `prepare` to keep in a store."""

    devices: int
    method: str = "metis"

    def __post_init__(self) -> None:
        check_count("pool.devices", self.devices)
        check_choice("pool.partition", self.method, PARTITIONS)

    def owners(self, offsets: np.ndarray, senders: np.ndarray) -> np.ndarray:
        work = expected_work(offsets, senders, self.method)
        return partition(offsets, senders, self.devices, self.method, work)


def expected_work(
    offsets: np.ndarray,
    senders: np.ndarray,
    method: str,
    exchange: str = "auto",
    uses: np.ndarray | None = None,
) -> np.ndarray:
    """How many edges each row's owner is likely to work, if row i's are worked `uses[i]` times.

    A pushed edge is worked with its sender. A vertex cover takes the busier end of most edges, and
    leaves the work to the other. `rows` is defined by the edges that each row receives.
    """
    degrees, senders = np.diff(offsets), senders[: offsets[-1]]
    uses = np.ones(len(degrees), np.int8) if uses is None else uses
    if method != "metis" or exchange not in ("auto", "push"):
        return uses * degrees
    workers = senders
    if exchange == "auto":
        receivers = np.repeat(np.arange(len(degrees), dtype=senders.dtype), degrees)
        sent = np.bincount(senders, minlength=len(degrees)).astype(degrees.dtype)
        workers = np.where(sent[senders] < degrees[receivers], senders, receivers)
    return np.bincount(workers, np.repeat(uses, degrees), len(degrees))


def partition(
    offsets: np.ndarray,
    senders: np.ndarray,
    devices: int,
    method: str = "metis",
    work: np.ndarray | None = None,
) -> np.ndarray:
    """The int32 owner of each row of a square graph in compressed rows, the same on every run.

    Args:
        method: `metis` cuts few edges, with at most 1.1 times the mean work on a device unless
            single rows are too heavy for that. `rows` gives contiguous ranges of equal work,
            and `hash` scatters the rows. A device may be left with no row.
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
    sizes = np.stack([work / work.mean(), np.ones(rows)], axis=1) * (devices / rows)
    if worth_ordering(rows, links.nnz) and rows >= _COARSE_ROWS * devices:
        return _by_community(links, sizes, devices)
    return _within_limits(links, sizes, _metis(links, sizes, devices), devices)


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


def _by_community(links: "csr_array", sizes: np.ndarray, devices: int) -> np.ndarray:
    """METIS on the graph of the communities, which is far smaller, and then single rows."""
    from scipy.sparse import csr_array, tril, triu

    from nearhop.graph.communities import find_communities
    from nearhop.pool.balance import polished

    labels = find_communities(links.indptr, links.indices.astype(np.int32, copy=False))
    community = (np.cumsum(np.bincount(labels) > 0, dtype=np.int32) - 1)[labels]
    members = csr_array((np.ones_like(community), community, np.arange(len(labels) + 1)))
    between = members.T.tocsr() @ (links @ members)
    coarse = (tril(between, -1) + triu(between, 1)).tocsr(), members.T @ sizes
    owners = _within_limits(*coarse, _metis(*coarse, devices), devices)[community]
    return _within_limits(links, sizes, polished(links, sizes, owners, devices), devices)


def _metis(links: "csr_array", sizes: np.ndarray, devices: int) -> np.ndarray:
    import pymetis

    weights = sizes @ _WEIGHTS
    if len(weights) < _FEWEST * devices:
        return _ranges(weights, devices)
    # A node far above a device's share would leave a bisection with nothing on one side.
    for _ in range(4):
        weights = np.minimum(weights, weights.sum() / (2 * devices))
    index = pymetis.zero_copy_dtype()
    found = pymetis.part_graph(
        devices,
        pymetis.CSRAdjacency(links.indptr.astype(index), links.indices.astype(index)),
        vweights=np.ceil(weights * (2**30 / weights.sum())).astype(index),
        eweights=links.data.astype(index),
        recursive=False,
        options=pymetis.Options(seed=0, ufactor=15),
    )
    return np.asarray(found.vertex_part, np.int32)


def _within_limits(
    links: "csr_array", sizes: np.ndarray, owners: np.ndarray, devices: int
) -> np.ndarray:
    if ([np.bincount(owners, kind).max() for kind in sizes.T] <= _LIMITS).all():
        return owners
    from nearhop.pool.balance import balanced  # numba is slow to import

    return balanced(links, sizes, owners, devices, _LIMITS)

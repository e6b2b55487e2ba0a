"""Refusing a graph that cannot fit in memory, before any time is spent on it."""

import resource
from pathlib import Path
from typing import NamedTuple

from nearhop.errors import NearhopError

NODE_BYTES = 32  # An id, degrees and offsets in both directions: the least that any use takes.
EDGE_BYTES = 64  # The peak of making an edge undirected.
_ALWAYS_FITS = 1 << 26
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_STREAM = (
    "check that size, or use a larger machine, or save the graph as an .npz with edge_index, "
    "which `nearhop prepare` streams into a store on disk"
)


class Memory(NamedTuple):
    """In bytes."""

    total: int
    free: int


def host_memory() -> Memory:
    """Within the limits of the container and of this process."""
    import psutil

    host, used = psutil.virtual_memory(), psutil.Process().memory_info()
    texts = (path.read_text().strip() for path in map(Path, _CONTAINER_LIMITS) if path.exists())
    limits = [(int(text), used.rss) for text in texts if text.isdecimal()]
    for kind, taken in ((resource.RLIMIT_DATA, used.rss), (resource.RLIMIT_AS, used.vms)):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            limits.append((limit, taken))
    free = min([host.available, *(limit - taken for limit, taken in limits)])
    return Memory(min([host.total, *(limit for limit, _ in limits)]), max(free, 0))


def check_fits(what: str, size: float, remedy: str = _STREAM) -> None:
    if size > _ALWAYS_FITS and size > (free := host_memory().free):
        raise NearhopError(
            f"{what} would take about {size / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB "
            f"is free; {remedy}"
        )


def check_graph_fits(nodes: int, edges: int, width: int = 0) -> None:
    """`width` is the number of float32 features of each node."""
    features = f" of {width:,} features" if width else ""
    size = nodes * (NODE_BYTES + 4 * width) + edges * EDGE_BYTES
    check_fits(f"{nodes:,} nodes{features} and {edges:,} edges", size)

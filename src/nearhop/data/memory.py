"""Refusing a graph that cannot fit in memory, before any time is spent on it."""

import resource
from pathlib import Path

from nearhop.errors import NearhopError

NODE_BYTES = 32  # An id, degrees and offsets in both directions: the least that any use takes.
EDGE_BYTES = 64  # The peak of making an edge undirected.
_ALWAYS_FITS = 1 << 26
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
_STREAM = (
    "check that size, or use a larger machine, or save the graph as an .npz with edge_index, "
    "which `nearhop prepare` streams into a store on disk"
)


def free_bytes() -> int:
    """What the machine has free, within the limits of the container and of this process."""
    import psutil

    used = psutil.Process().memory_info()
    free = [psutil.virtual_memory().available]
    if _CONTAINER_LIMIT.exists() and (limit := _CONTAINER_LIMIT.read_text().strip()).isdecimal():
        free.append(int(limit) - used.rss)
    if (address_space := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        free.append(address_space - used.vms)
    return max(min(free), 0)


def check_fits(what: str, size: float, remedy: str = _STREAM) -> None:
    if size > _ALWAYS_FITS and size > (free := free_bytes()):
        raise NearhopError(
            f"{what} would take about {size / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB "
            f"is free; {remedy}"
        )


def check_graph_fits(nodes: int, edges: int, width: int = 0) -> None:
    """`width` is the number of float32 features of each node."""
    features = f" of {width:,} features" if width else ""
    size = nodes * (NODE_BYTES + 4 * width) + edges * EDGE_BYTES
    check_fits(f"{nodes:,} nodes{features} and {edges:,} edges", size)

"""What was built for a metapath is kept in the cache folder, under a hash of what it came from."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
from scipy import sparse

from nearhop.data.archive import read_arrays
from nearhop.data.atomic import atomic_file
from nearhop.data.metapaths import building
from nearhop.data.metapaths.building import Reached
from nearhop.data.metapaths.naming import Metapath
from nearhop.errors import NearhopError
from nearhop.graph.typed import TypedGraph
from nearhop.kernels.codegen.native import cache_folder

FORMAT_VERSION = 1


def subgraph(graph: TypedGraph, path: Metapath, limit: int) -> Reached:
    steps = building.steps_of(graph, path)
    found = _kept("subgraph", steps, partial(building.subgraph, steps, path.name, limit))
    building.check_size(path.name, len(found.senders), "edges", limit)
    return found


def instances(graph: TypedGraph, path: Metapath, limit: int, most: int | None) -> Reached:
    steps = building.steps_of(graph, path)
    build = partial(building.instances, steps, path.name, limit, most)
    found = _kept(f"instances-{most or 'all'}", steps, build)
    building.check_size(path.name, len(found.senders), "instances", limit)
    return found


def _kept(kind: str, steps: Sequence[sparse.csr_array], build: Callable[[], Reached]) -> Reached:
    """A file that is damaged, or a folder that cannot be written, only costs building it again."""
    digest = hashlib.sha256()
    for step in steps:
        for part in (step.shape, step.indptr, step.indices, step.data):
            digest.update(np.asarray(part, np.int64).tobytes())
    name = f"{kind}-{digest.hexdigest()[:32]}.npz"
    file = cache_folder() / "metapaths" / f"v{FORMAT_VERSION}" / name
    with suppress(OSError, NearhopError, TypeError):
        return Reached(**read_arrays(file, Reached._fields)[0])
    built = build()
    with suppress(NearhopError), atomic_file(file) as new:
        np.savez(new, **built._asdict())
    return built

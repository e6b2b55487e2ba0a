"""`prepare`: from any readable graph to a store, safely."""

import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from nearhop.data.atomic import atomic_folder
from nearhop.data.loading import NAMES, PathLike, blaming, load, locate, naming
from nearhop.data.readers import npz
from nearhop.data.source import ENDS, Source
from nearhop.data.splits import source_with_split
from nearhop.data.store.manifest import FILES, MANIFEST
from nearhop.data.store.names import Names, names_of
from nearhop.data.store.reading import Store, open_store
from nearhop.data.store.writing import Partitioner, write_store
from nearhop.errors import NearhopError
from nearhop.graph.graph import EDGE_FIELDS, NODE_FIELDS, Graph


def prepare(
    source: Graph | PathLike,
    out: PathLike,
    *,
    reorder: bool = False,
    partition: Partitioner | None = None,
    root: PathLike | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Store:
    """Validate a graph and write it as the store `out`, which appears whole or not at all.

    An .npz is streamed, in memory proportional to the number of nodes. The rest, and an
    .npz with `options`, is loaded first.

    Args:
        source: A graph, or anything that `load` reads, with `root` and `options` as there.
        reorder: Store each community's nodes side by side. `load` still gives the source's ids.
        partition: A `Partition`, to keep for the memory pool. Each device's rows are stored side
            by side. `metis` holds all the edges in memory.
        overwrite: Replace a store at `out`. No other folder is ever replaced.
    """
    out = Path(out).expanduser().absolute()
    _check_replaceable(out, overwrite)
    if isinstance(source, Graph) and options:
        raise NearhopError(f"{next(iter(options))} applies to a file, not a Graph; leave it out")
    found: Any = source
    if isinstance(source, str | os.PathLike):
        found = _streamable_or_loaded(source, root, options)
    if not isinstance(found, Graph | Path):
        raise NearhopError("a store holds one type of node and edge; use this graph as it is")
    with (
        atomic_folder(out, overwrite=overwrite) as folder,
        tempfile.TemporaryDirectory(dir=folder.parent) as scratch,
    ):
        if isinstance(found, Graph):
            write_store(
                _source_of(found), names_of(found), folder, Path(scratch), reorder, partition
            )
        else:
            with naming(found):
                streamed = source_with_split(npz.open_source(found, Path(scratch)))
                write_store(streamed, Names(), folder, Path(scratch), reorder, partition)
        _check_replaceable(out, overwrite)  # Much time may have passed.
    return open_store(out)


def _streamable_or_loaded(
    name_or_path: PathLike, root: PathLike | None, options: dict[str, Any]
) -> Any:
    if options or name_or_path in NAMES or not npz.recognizes(path := locate(name_or_path, root)):
        return load(name_or_path, root=root, **options)
    with blaming(path):  # After this, an OSError is taken to be one of writing.
        path.open("rb").close()
    return path


def _check_replaceable(out: Path, overwrite: bool) -> None:
    with blaming(out):
        entries = set(os.listdir(out)) if out.is_dir() else set()
    if entries and MANIFEST not in entries:
        raise NearhopError(f"{out} exists and is not a store, so it is kept; choose another folder")
    if entries and not overwrite:
        raise NearhopError(f"the store {out} exists; set overwrite=true, or choose another folder")
    if foreign := sorted(entries - FILES):
        raise NearhopError(
            f"{out} also holds {foreign[0]}, which is no part of a store, so it is kept; "
            "move that away, or choose another folder"
        )


def _source_of(graph: Graph) -> Source:
    if graph.globals is not None or np.size(graph.n_node) > 1:
        raise NearhopError("a store holds one graph without globals; unbatch it, or drop them")
    arrays = {name: np.empty(0, np.int32) for name in ENDS}
    for name in (*ENDS, *NODE_FIELDS, *EDGE_FIELDS):
        if (value := getattr(graph, name)) is not None:
            arrays[name] = np.asanyarray(value)
            if arrays[name].dtype.kind not in "biuf" or not arrays[name].ndim:
                raise NearhopError(
                    f"{name} is not one array of NumPy's own numbers, which is what a store holds; "
                    "join a pytree's arrays, and convert bfloat16 to float32"
                )
    return Source(arrays, int(graph.num_nodes), graph.notes)

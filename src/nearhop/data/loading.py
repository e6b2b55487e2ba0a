"""From a name or a path to a validated graph."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nearhop.data.demo import demo_graph
from nearhop.data.download import fetch, fetch_zip
from nearhop.data.named import PUBLISHED, ZIPPED
from nearhop.data.options import KEYS, Options, names_json
from nearhop.data.readers import (
    gnn_benchmark,
    heterophilous,
    hgb,
    matrix_market,
    npz,
    ogb,
    planetoid,
    scipy_npz,
    store,
    tables,
)
from nearhop.data.splits import with_split
from nearhop.data.transforms import MADE_UNDIRECTED, undirected
from nearhop.errors import NearhopError
from nearhop.graph.graph import Graph
from nearhop.graph.typed import TypedGraph, check_typed
from nearhop.graph.validation import check_graph

NAMES = ("demo", *PUBLISHED, *ZIPPED, *hgb.NAMES)
READERS = [npz, scipy_npz, gnn_benchmark, heterophilous, matrix_market, store, planetoid, ogb]
READERS += [hgb, tables]  # Other layouts hold files that are named like tables.
_ABOUT = re.compile("readme|licen[sc]e", re.IGNORECASE)

PathLike = str | os.PathLike[str]


def load(
    name_or_path: PathLike, *, root: PathLike | None = None, split_seed: int = 0, **options: Any
) -> Any:
    """Read a `Graph`, or HGB's `TypedGraph`, into NumPy arrays and validate it.

    Its `notes` say what was done to it.

    Args:
        name_or_path: A string in `NAMES`, or else the path of a file or folder.
        root: The folder that holds a folder for each named set, and into which a missing one is
            downloaded. By default `$NEARHOP_DATA`, or else the user's cache folder.
        split_seed: Of the 60/20/20 split that a labelled graph gets if it has none.
        options: How to read it, as the command's `data` keys say: `nodes`, `label` and so on.
    """
    if unknown := sorted(set(options) - {*KEYS, "like"}):
        raise NearhopError(f"there is no option {unknown[0]}; use one of {', '.join(KEYS)}")
    chosen = Options(**options)
    if name_or_path == "demo":
        chosen.check_only((), "the demo graph")
        return demo_graph()
    path = locate(name_or_path, root)
    files = (chosen.nodes, names_json(chosen.features) and chosen.features)
    with blaming(path, *(Path(file).expanduser() for file in files if file)):
        reader, path = _find_reader(path)
        chosen.check_only(reader.OPTIONS, reader.DESCRIPTION)
        chosen = chosen.following(reader.OPTIONS)
        graph = reader.read(path, chosen)
        if isinstance(graph, TypedGraph):
            if chosen.undirected:
                raise NearhopError("data.undirected does not apply to a typed graph; leave it out")
            check_typed(graph)
            return graph
        check_graph(graph)
        return with_split(_directed_as_chosen(graph, chosen), split_seed)


def _find_reader(path: Path) -> tuple[Any, Path]:
    """A folder of no known layout stands for the one graph file in it."""
    inside = [file for file in sorted(path.glob("[!.]*")) if file.is_file()]
    for places in ([path], [file for file in inside if not _ABOUT.match(file.name)]):
        readers = {p: next((r for r in READERS if r.recognizes(p)), None) for p in places}
        found = [(reader, place) for place, reader in readers.items() if reader]
        if len(found) == 1:
            return found[0]
        if found:
            names = ", ".join(place.name for _, place in found[:4]) + ", ..." * (len(found) > 4)
            raise NearhopError(f"it holds {names}; give the path of the one with the edges")
    formats = "; ".join(reader.DESCRIPTION for reader in READERS)
    raise NearhopError(f"this is not a graph that nearhop reads; give {formats}")


def _directed_as_chosen(graph: Graph, chosen: Options) -> Graph:
    is_done = any(note.startswith(MADE_UNDIRECTED) for note in graph.notes)
    if chosen.undirected is False and is_done:
        raise NearhopError("it was prepared undirected; prepare it with data.undirected=false")
    return undirected(graph) if chosen.undirected and not is_done else graph


def locate(name_or_path: PathLike, root: PathLike | None) -> Path:
    """The existing file or folder that is meant, after downloading a named set if need be."""
    if isinstance(name_or_path, str) and name_or_path in PUBLISHED:
        folder = data_root(root) / name_or_path
        fetch(PUBLISHED[name_or_path], folder)
        return folder
    if isinstance(name_or_path, str) and name_or_path in ZIPPED:
        # OGB's own package names its folders with an underscore.
        folders = [data_root(root) / name_or_path.replace("-", sign) for sign in "-_"]
        if found := [folder for folder in folders if any(folder.glob("*"))]:
            return found[0]
        fetch_zip(ZIPPED[name_or_path], folders[0])
        return folders[0]
    if isinstance(name_or_path, str) and name_or_path in hgb.NAMES:
        return hgb.locate(name_or_path, data_root(root))
    path = Path(name_or_path).expanduser()
    if not os.path.exists(path):
        raise NearhopError(
            f"there is no file, folder or data set {os.fspath(name_or_path)!r}; "
            f"give an existing path, or one of {', '.join(NAMES)}"
        )
    return path


def data_root(root: PathLike | None = None) -> Path:
    if chosen := root or os.environ.get("NEARHOP_DATA"):
        return Path(chosen).expanduser()
    import platformdirs

    return platformdirs.user_cache_path("nearhop") / "data"


@contextmanager
def naming(path: Path, *others: Any) -> Iterator[None]:
    """Make every `NearhopError` name `path`, unless it names one of the `others`."""
    try:
        yield
    except NearhopError as error:
        if any(str(name) in str(error) for name in (path, *others)):
            raise
        raise NearhopError(f"{path}: {error}") from error


@contextmanager
def blaming(path: Path, *others: Any) -> Iterator[None]:
    """Make every failure to read `path` one line that names it."""
    try:
        with naming(path, *others):
            yield
    except OSError as error:
        raise NearhopError(
            f"cannot read {error.filename or path}: {error.strerror or error}; "
            "check the path and its permissions"
        ) from error
    except MemoryError as error:
        raise NearhopError(
            f"{path} does not fit in memory ({error}); `nearhop prepare` and `predict` stream it"
        ) from error

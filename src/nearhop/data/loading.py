"""From a name or a path to a validated graph."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nearhop.data.demo import demo_graph
from nearhop.data.download import fetch
from nearhop.data.named import PUBLISHED
from nearhop.data.readers import npz, planetoid, store
from nearhop.errors import NearhopError
from nearhop.graph.graph import Graph
from nearhop.graph.validation import check_graph

NAMES = ("demo", *PUBLISHED)
READERS = (npz, store, planetoid)

PathLike = str | os.PathLike[str]


def load(name_or_path: PathLike, *, root: PathLike | None = None) -> Graph:
    """Read a graph into NumPy arrays and validate it. `Graph.notes` says what was done to it.

    Args:
        name_or_path: A string in `NAMES`, or else the path of a file or folder.
        root: The folder that holds a folder for each named set, and into which a missing one is
            downloaded. By default `$NEARHOP_DATA`, or else the user's cache folder.
    """
    if name_or_path == "demo":
        return demo_graph()
    path = locate(name_or_path, root)
    with blaming(path):
        reader = next((reader for reader in READERS if reader.recognizes(path)), None)
        if reader is None:
            formats = ", or ".join(reader.DESCRIPTION for reader in READERS)
            raise NearhopError(f"this is not a graph that nearhop reads; give {formats}")
        graph = reader.read(path)
        check_graph(graph)
    return graph


def locate(name_or_path: PathLike, root: PathLike | None) -> Path:
    """The existing file or folder that is meant, after downloading a named set if need be."""
    if isinstance(name_or_path, str) and name_or_path in PUBLISHED:
        folder = data_root(root) / name_or_path
        fetch(PUBLISHED[name_or_path], folder)
        return folder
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
def naming(path: Path) -> Iterator[None]:
    """Make every `NearhopError` name `path`."""
    try:
        yield
    except NearhopError as error:
        if str(path) in str(error):
            raise
        raise NearhopError(f"{path}: {error}") from error


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Make every failure to read `path` one line that names it."""
    try:
        with naming(path):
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

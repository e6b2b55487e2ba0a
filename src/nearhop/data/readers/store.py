"""A prepared store, read back as the graph that was prepared."""

from pathlib import Path

from nearhop.data.options import Options
from nearhop.data.store import is_store, open_store
from nearhop.data.store.manifest import DEGREE_FACTS
from nearhop.graph.graph import Graph

DESCRIPTION = "a prepared store"
OPTIONS = ()


def recognizes(path: Path) -> bool:
    return is_store(path)


def read(path: Path, options: Options) -> Graph:
    store = open_store(path)
    store.verify(*(name for name in DEGREE_FACTS if name in store))  # `graph` reads the others.
    return store.graph()

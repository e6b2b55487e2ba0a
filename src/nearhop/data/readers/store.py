"""A prepared store, read back as the graph that was prepared."""

from pathlib import Path

from nearhop.data.store import is_store, open_store
from nearhop.graph.graph import Graph

DESCRIPTION = "a prepared store"


def recognizes(path: Path) -> bool:
    return is_store(path)


def read(path: Path) -> Graph:
    return open_store(path).graph()

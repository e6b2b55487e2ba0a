"""A graph's split as a table: `id,split`, with a row for each node that is in some part."""

from pathlib import Path

import numpy as np

from nearhop.data.atomic import atomic_file
from nearhop.data.csv_text import inert
from nearhop.data.store import Store
from nearhop.graph.graph import MASKS, Graph

_PARTS = ("train", "val", "test")


def write_split(path: Path, graph: Graph | Store) -> None:
    import pyarrow as pa
    from pyarrow import csv

    parts = np.select([getattr(graph, mask) for mask in MASKS], range(len(MASKS)), -1)
    if isinstance(graph, Store) and graph.node_ids is not None:
        parts = parts[np.argsort(graph.node_ids)]  # From the order of its rows to the source's.
    ids = graph.user_ids() if isinstance(graph, Store) else graph.node_ids
    nodes = np.flatnonzero(parts >= 0)
    names = pa.array(nodes if ids is None else ids[nodes])
    if pa.types.is_string(names.type):
        names = inert(names)
    with atomic_file(path) as new:
        csv.write_csv(pa.table({"id": names, "split": pa.array(_PARTS).take(parts[nodes])}), new)

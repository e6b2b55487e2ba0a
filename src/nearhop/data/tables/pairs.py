"""A table of pairs of a graph's nodes, under the user's own ids."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearhop.data.csv_text import restored
from nearhop.data.loading import blaming
from nearhop.data.options import Options
from nearhop.data.tables.edges import end_columns
from nearhop.data.tables.ids import number_ends
from nearhop.data.tables.reading import read_table


def read_pairs(path: Path, node_ids: np.ndarray | None, num_nodes: int) -> np.ndarray:
    """The node numbers in each row of any edge table, with shape (pairs, 2)."""
    known = pa.array(np.arange(num_nodes) if node_ids is None else node_ids).cast(pa.string())
    with blaming(path):
        table = read_table(path, 2, Options(), known)
        ends, columns = end_columns(table, Options()), list(table.columns)
        for end in ends:  # Our own tables put an apostrophe before an id that is like a formula.
            text = table.text(end)
            columns[end] = pc.if_else(pc.is_in(text, known), text, restored(text))
        unknown = "the graph has no node {}; write each id as the graph's files do"
        return np.stack(number_ends(replace(table, columns=columns), ends, known, unknown)[0], 1)

"""An .npz of `edge_index` and, optionally, features, labels, masks and edge data."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from nearhop.data.archive import array_names, read_arrays
from nearhop.data.options import Options
from nearhop.data.source import Source, release_pages, source_of
from nearhop.errors import NearhopError
from nearhop.graph.graph import NODE_FIELDS, Graph

DESCRIPTION = "an .npz with edge_index"
OPTIONS = ()
FIELDS = {name: name for name in NODE_FIELDS} | {"edge_weight": "weights", "edge_attr": "edges"}
_OTHER_LAYOUTS = {"format", "adj_indptr", "node_features"}
_PIECE_EDGES = 1 << 18


def recognizes(path: Path) -> bool:
    names = array_names(path)
    is_other = "edge_index" not in names and bool(names & _OTHER_LAYOUTS)
    return path.suffix.lower() == ".npz" and path.is_file() and not is_other


def read(path: Path, options: Options) -> Graph:
    return open_source(path).graph()


def open_source(path: Path, scratch: Path | None = None) -> Source:
    """The archive's graph: in memory, or mapped from disk when given a `scratch` folder."""
    members, ignored = read_arrays(path, {"edge_index", "num_nodes", *FIELDS}, scratch)
    if "edge_index" not in members:
        raise NearhopError(
            f"it has no edge_index, only {', '.join([*members, *ignored]) or 'an empty archive'}; "
            "save the senders and receivers under that name, with shape (2, edges)"
        )
    return members_source(members, f"Read {path.name}, taking its edges as given.", ignored)


def members_source(
    members: dict[str, np.ndarray], note: str, ignored: Sequence[str] = ()
) -> Source:
    """The graph of arrays that have the names of this layout."""
    notes = [note]
    edge_index = members["edge_index"]
    if edge_index.ndim != 2 or 2 not in edge_index.shape:
        raise NearhopError(
            f"edge_index has shape {edge_index.shape}; save it with shape (2, edges)"
        )
    if len(edge_index) != 2:
        edge_index = members["edge_index"] = edge_index.T
        notes.append("Took each row of edge_index as a sender and a receiver.")
    arrays = {field: members[name] for name, field in FIELDS.items() if name in members}
    arrays |= {"senders": edge_index[0], "receivers": edge_index[1]}
    return source_of(arrays, _count_nodes(members), notes, ignored)


def _count_nodes(members: dict[str, np.ndarray]) -> int:
    if (stated := members.get("num_nodes")) is not None:
        if stated.size != 1 or stated.dtype.kind not in "iu":
            raise NearhopError("num_nodes is not one integer; save it as one, or leave it out")
        return int(stated.item())
    for name in NODE_FIELDS:
        if name in members and members[name].ndim:
            return len(members[name])
    edge_index, largest = members["edge_index"], -1
    if edge_index.dtype.kind in "iu":  # Ids of other types are refused as they are read.
        for start in range(0, edge_index.shape[1], _PIECE_EDGES):
            largest = max(largest, int(edge_index[:, start : start + _PIECE_EDGES].max()))
            release_pages(edge_index)
    return largest + 1

"""An .npz of `edge_index` and, optionally, features, labels, masks and edge data."""

from pathlib import Path

import numpy as np

from nearhop.data.archive import read_arrays
from nearhop.data.source import MASKS, NODE_FIELDS, Source, release_pages
from nearhop.errors import NearhopError
from nearhop.graph.graph import Graph

DESCRIPTION = "an .npz with edge_index"
FIELDS = {name: name for name in NODE_FIELDS} | {"edge_weight": "weights", "edge_attr": "edges"}
_PIECE_EDGES = 1 << 18


def recognizes(path: Path) -> bool:
    return path.suffix.lower() == ".npz" and path.is_file()


def read(path: Path) -> Graph:
    return open_source(path).graph()


def open_source(path: Path, scratch: Path | None = None) -> Source:
    """The archive's graph: in memory, or mapped from disk when given a `scratch` folder."""
    members, ignored = read_arrays(path, {"edge_index", "num_nodes", *FIELDS}, scratch)
    if "edge_index" not in members:
        raise NearhopError(
            f"it has no edge_index, only {', '.join([*members, *ignored]) or 'an empty archive'}; "
            "save the senders and receivers under that name, with shape (2, edges)"
        )
    notes = [f"Read {path.name}, taking its edges as given."]
    edge_index = members["edge_index"]
    if edge_index.ndim != 2 or 2 not in edge_index.shape:
        raise NearhopError(
            f"edge_index has shape {edge_index.shape}; save it with shape (2, edges)"
        )
    if len(edge_index) != 2:
        edge_index = members["edge_index"] = edge_index.T
        notes.append("Took each row of edge_index as a sender and a receiver.")
    arrays = {field: members[name] for name, field in FIELDS.items() if name in members}
    if ignored:
        notes.append(f"Ignored the arrays {', '.join(ignored)}.")

    for name in ("y", "weights", *MASKS):
        if name in arrays and arrays[name].shape[1:] == (1,):
            arrays[name] = arrays[name][:, 0]
    for name in ("x", "edges"):
        if name in arrays and arrays[name].ndim == 1:
            arrays[name] = arrays[name][:, None]
    casts: dict[str, type] = dict.fromkeys(MASKS, np.bool_)
    for name, array in arrays.items():
        if name == "y" and array.dtype.kind != "f":
            casts[name] = np.int32
        elif name not in MASKS:
            casts[name] = np.float32
            if array.dtype != np.float32:
                notes.append(f"Converted {name} from {array.dtype} to float32.")

    arrays |= {"senders": edge_index[0], "receivers": edge_index[1]}
    return Source(arrays, _count_nodes(members), tuple(notes), casts)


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

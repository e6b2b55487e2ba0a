"""The .npz of the heterophilous suite (Platonov et al., 2023): a row for each edge, ten splits."""

from pathlib import Path

import numpy as np

from nearhop.data.archive import array_names, read_arrays
from nearhop.data.options import Options
from nearhop.data.source import source_of
from nearhop.data.transforms import undirected
from nearhop.errors import NearhopError
from nearhop.graph.graph import MASKS, Graph

DESCRIPTION = "an .npz of the heterophilous suite"
OPTIONS = ("split",)
_FIELDS = {"node_features": "x", "node_labels": "y"} | {f"{mask}s": mask for mask in MASKS}


def recognizes(path: Path) -> bool:
    return array_names(path) >= {"edges", "node_features"}


def read(path: Path, options: Options) -> Graph:
    members, ignored = read_arrays(path, ["edges", *_FIELDS])
    if (edges := members["edges"]).shape[1:] != (2,):
        raise NearhopError(f"edges has shape {edges.shape}; save it with shape (edges, 2)")
    arrays = {field: members[name] for name, field in _FIELDS.items() if name in members}
    masks = {mask: np.atleast_2d(arrays.pop(mask)) for mask in MASKS if mask in arrays}
    note = f"Read {path.name}."
    if masks and options.split is not False:
        count, split = min(map(len, masks.values())), options.split or 0
        if type(split) is not int or not 0 <= split < count:
            raise NearhopError(f"data.split is {split!r}; choose one from 0 to {count - 1}")
        arrays |= {mask: rows[split] for mask, rows in masks.items()}
        note = f"Read {path.name}, with split {split} of 0 to {count - 1}; see data.split."
    arrays |= {"senders": edges[:, 0], "receivers": edges[:, 1]}
    graph = source_of(arrays, len(np.atleast_1d(arrays["x"])), [note], ignored).graph()
    return graph if options.undirected is False else undirected(graph)

"""The folder of an Open Graph Benchmark node or link set (Hu et al., 2020).

`raw/` has tables of numbers without headers, and `split/NAME/` lists the nodes of each part. A link
set's split is pickled, so it is never opened.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nearhop.data.memory import check_graph_fits
from nearhop.data.options import Options
from nearhop.data.source import source_of
from nearhop.data.transforms import undirected
from nearhop.errors import NearhopError
from nearhop.graph.graph import MASKS, Graph

DESCRIPTION = "an OGB folder"
OPTIONS = ("split",)
_PARTS = ("train", "valid", "test")
_FIELDS = {"node-feat": "x", "node-label": "y", "edge-feat": "edges"}
_STRUCTURE = ("edge", "num-node-list", "num-edge-list")
# OGB's loader adds their reversed edges, and the baselines change nothing more.
_ONLY_REVERSED = ("ogbn-products", "ogbn_products", "products")
_OTHER_KINDS = {"triplet-type-list.csv.gz": "several types of node", "data.npz": "binary arrays"}


def recognizes(path: Path) -> bool:
    return any((path / "raw" / name).exists() for name in ("edge.csv.gz", *_OTHER_KINDS))


def read(path: Path, options: Options) -> Graph:
    raw = path / "raw"
    for name, kind in _OTHER_KINDS.items():
        if (raw / name).exists():
            raise NearhopError(f"this OGB set has {kind}, which are not read; use `from_pyg`")
    nodes, edges = (_read(raw / f"num-{what}-list.csv.gz", "int64") for what in ("node", "edge"))
    if nodes.size != 1:
        raise NearhopError(
            f"this is a set of {len(nodes):,} graphs with {nodes.sum():,} nodes in all, and "
            "nearhop trains on one graph; give a node or link set (ogbn-* or ogbl-*)"
        )
    num_nodes, num_edges = nodes.item(), int(edges.sum())
    check_graph_fits(num_nodes, num_edges)
    ends = _read(raw / "edge.csv.gz", "int64")
    if ends.shape != (num_edges, 2):
        raise NearhopError(
            f"raw/edge.csv.gz has shape {ends.shape}, and the set states {num_edges:,} edges; "
            "get the set again"
        )
    files = {file.name.removesuffix(".csv.gz"): file for file in sorted(raw.glob("*.csv.gz"))}
    arrays = {
        field: _read(files[name], "float32") for name, field in _FIELDS.items() if name in files
    }
    notes = [f"Read the OGB set {path.resolve().name}."]
    if "y" in arrays:
        arrays["y"] = _labels(arrays["y"])
        if options.split is not False and (folder := _split_folder(path, options.split)):
            arrays |= _masks(folder, num_nodes)
            notes.append(f"Took the official split, {folder.name}.")
    else:
        notes.append(
            "It has no node labels. A link task splits these edges itself, not as OGB does."
        )
    arrays |= {"senders": ends[:, 0], "receivers": ends[:, 1]}
    ignored = [name for name in files if name not in (*_FIELDS, *_STRUCTURE)]
    graph = source_of(arrays, num_nodes, notes, ignored).graph()
    del arrays, ends
    if options.undirected is None and path.resolve().name in _ONLY_REVERSED and graph.edges is None:
        return _with_reversed(graph)
    return graph if options.undirected is False else undirected(graph)


def _read(file: Path, dtype: str) -> np.ndarray:
    import pyarrow as pa
    from pyarrow import csv

    from nearhop.data.tables.streams import open_bytes, open_text

    if not file.exists():
        raise NearhopError(f"{file} is missing; get the set again")
    try:
        with open_text(file) as text:
            names = [str(i) for i in range(text.readline().count(",") + 1)]
        with open_bytes(file) as stream:
            table = csv.read_csv(
                stream,
                csv.ReadOptions(column_names=names),
                # In one column of labels, an empty line is an unlabelled node.
                csv.ParseOptions(ignore_empty_lines=dtype == "int64"),
                csv.ConvertOptions(column_types=dict.fromkeys(names, pa.type_for_alias(dtype))),
            )
        rows = [batch.to_tensor(null_to_nan=dtype != "int64") for batch in table.to_batches()]
        return np.concatenate([tensor.to_numpy() for tensor in rows])
    except (OSError, ValueError, pa.ArrowTypeError) as error:
        cause = " ".join(str(error).split())[:120]
        raise NearhopError(f"{file} is truncated or damaged ({cause}); get it again") from error


def _labels(values: np.ndarray) -> np.ndarray:
    whole = np.nan_to_num(values, nan=-1)
    return whole.astype(np.int64) if (whole == np.round(whole)).all() else values


def _split_folder(path: Path, chosen: Any) -> Path | None:
    found = {file.parent.name: file.parent for file in path.glob("split/*/train.csv.gz")}
    if chosen is None and len(found) <= 1:
        return next(iter(found.values()), None)
    if str(chosen) not in found:
        raise NearhopError(f"it has the splits {sorted(found)}; set data.split to one of them")
    return found[str(chosen)]


def _masks(folder: Path, num_nodes: int) -> dict[str, np.ndarray]:
    masks = {}
    for mask, part in zip(MASKS, _PARTS, strict=True):
        nodes = _read(file := folder / f"{part}.csv.gz", "int64").ravel()
        if (outside := (nodes < 0) | (nodes >= num_nodes)).any():
            raise NearhopError(
                f"{file}, row {outside.argmax() + 1}: there is no node {nodes[outside][0]}; "
                "get the set again"
            )
        masks[mask] = np.bincount(nodes, minlength=num_nodes) > 0
    return masks


def _with_reversed(graph: Graph) -> Graph:
    senders = np.concatenate([graph.senders, graph.receivers])
    note = f"Added each edge's reverse, as OGB does: {graph.num_edges:,} became {len(senders):,}."
    receivers = np.concatenate([graph.receivers, graph.senders])
    return replace(graph, senders=senders, receivers=receivers, notes=(*graph.notes, note))

"""An edge table, with a node table and a JSON file of features if there are any."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nearhop.data.options import JSON_FILE, KEYS, Options, names_json
from nearhop.data.transforms import undirected
from nearhop.errors import NearhopError
from nearhop.graph.graph import Graph

if TYPE_CHECKING:
    import pyarrow as pa

DESCRIPTION = "an edge table (.csv, .tsv, .txt or .parquet)"
OPTIONS = KEYS
_NODE_OPTIONS = ("id", "label", "label_type", "unlabelled", "features", "ignore", "fill", "split")
_TABLE = r".*\.(csv|tsv|tab|txt|dat|edges|edgelist|el|parquet|pq)(\.(gz|bz2|zst))?"
_ROLES = {
    "path": rf"(?=.*(edge|link)){_TABLE}",
    "nodes": rf"(?!.*(edge|link))(?=.*(node|vertices|target|label)){_TABLE}",
    "features": rf"(?=.*feat){JSON_FILE}",
}


def recognizes(path: Path) -> bool:
    if path.is_dir():
        return bool(_files(path, _ROLES["path"]))
    return _is(path, _TABLE)


def read(path: Path, options: Options) -> Graph:
    from nearhop.data.tables.edges import end_columns, read_weights
    from nearhop.data.tables.features import from_json
    from nearhop.data.tables.ids import as_node_ids, number_ends
    from nearhop.data.tables.nodes import read_nodes
    from nearhop.data.tables.reading import read_table

    edges, nodes, lists = find_files(path, options)
    ids, notes = None, list[str]()
    fields: dict[str, Any] = {}
    if nodes:
        ids, fields, notes = read_nodes(nodes, options, with_features=not lists)
    else:
        _check_needs_no_nodes(options)
    if lists:
        (fields["x"], _, told), ids = from_json(lists, ids, options)
        notes += told

    table = read_table(edges, 2, options, ids)
    columns = end_columns(table, options)
    unknown = (
        f"the node {{}} is not in {(nodes or lists or edges).name}; correct it, or add it there, "
        "with a blank label if it has none"
    )
    (senders, receivers), ids = number_ends(table, columns, ids, unknown)
    fields["weights"], told = read_weights(table, columns, options)
    del table
    if nodes:
        notes += _about_isolated(nodes, ids, senders, receivers)
    graph = Graph(
        senders, receivers, len(ids), **fields, node_ids=as_node_ids(ids), notes=(*told, *notes)
    )
    return graph if options.undirected is False else undirected(graph)


def find_files(path: Path, options: Options) -> tuple[Path, Path | None, Path | None]:
    """The edge table, the node table and the JSON file: those chosen, or those in a folder."""
    found: dict[str, Path | None] = {"path": None, "nodes": None, "features": None}
    if options.nodes:
        found["nodes"] = Path(options.nodes).expanduser()
    if names_json(options.features):
        found["features"] = Path(options.features).expanduser()
    if not path.is_dir():
        found["path"] = path
        # MUSAE's three files differ only in their endings.
        stem = path.name.removesuffix("_edges.csv")
        beside = path.with_name(f"{stem}_features.json")
        is_musae = found["nodes"] and found["nodes"].name == f"{stem}_target.csv"
        if is_musae and options.features is None and beside.exists():
            found["features"] = beside
        return path, found["nodes"], found["features"]
    for role, pattern in _ROLES.items():
        if getattr(options, role, None) is None:
            found[role], *others = _files(path, pattern) or [None]  # type: ignore[list-item]
            if others:
                names = ", ".join(file.name for file in _files(path, pattern))
                raise NearhopError(f"{path} holds {names}; choose one with data.{role}")
    return found["path"] or path, found["nodes"], found["features"]


def _is(path: Path, pattern: str) -> bool:
    return not path.name.startswith(".") and bool(re.fullmatch(pattern, path.name, re.IGNORECASE))


def _files(folder: Path, pattern: str) -> list[Path]:
    return sorted(file for file in folder.iterdir() if _is(file, pattern) and file.is_file())


def _check_needs_no_nodes(options: Options) -> None:
    for key in _NODE_OPTIONS:
        if (choice := getattr(options, key)) not in (None, False) and not names_json(choice):
            raise NearhopError(f"data.{key} is about a node table; add data.nodes=FILE")


def _about_isolated(
    path: Path, ids: "pa.Array", senders: np.ndarray, receivers: np.ndarray
) -> list[str]:
    isolated = np.ones(len(ids), bool)
    isolated[senders] = isolated[receivers] = False
    if isolated[-1] and re.fullmatch(r"(?i)(grand )?totals?:?", last := ids[-1].as_py()):
        raise NearhopError(
            f"{path}: the last row, {last!r}, may be a node without edges or a sum of the others; "
            "delete it if it is a sum, and else move it up"
        )
    return [f"{isolated.sum():,} nodes have no edge."] if isolated.any() else []

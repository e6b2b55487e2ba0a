"""The .npz of gnn-benchmark (Shchur et al., 2018): CSR matrices of edges and features."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from nearhop.data.archive import array_names, read_arrays
from nearhop.data.matrices import matrix_graph, sparse_matrix
from nearhop.data.memory import check_graph_fits
from nearhop.data.options import Options
from nearhop.data.source import source_of
from nearhop.data.transforms import undirected
from nearhop.graph.graph import Graph

DESCRIPTION = "a gnn-benchmark .npz"
OPTIONS = ("weight",)
_CSR = ("data", "indices", "indptr", "shape")
_FIELDS = {"x": ("attr_", "attr_matrix"), "y": ("labels_", "labels")}  # Sparse, or dense.
_ARRAYS = [prefix + part for prefix in ("adj_", "attr_", "labels_") for part in _CSR]


def recognizes(path: Path) -> bool:
    return "adj_indptr" in array_names(path)


def read(path: Path, options: Options) -> Graph:
    wanted = [*_ARRAYS, *(dense for _, dense in _FIELDS.values())]
    arrays, ignored = read_arrays(path, wanted, text=["node_names", "class_names"])
    note = f"Read the gnn-benchmark graph {path.name}"
    graph = matrix_graph(sparse_matrix(arrays, "csr", "adj_"), note, options.weight)
    fields = {}
    for field, (sparse, dense) in _FIELDS.items():
        if f"{sparse}data" in arrays:
            matrix = sparse_matrix(arrays, "csr", sparse)
            check_graph_fits(matrix.shape[0], 0, matrix.shape[1])
            fields[field] = matrix.astype(np.float32 if field == "x" else np.int32).toarray()
        elif dense in arrays:
            fields[field] = arrays[dense]
    fields |= {"senders": graph.senders, "receivers": graph.receivers, "weights": graph.weights}
    graph = source_of(fields, graph.num_nodes, graph.notes, ignored).graph()

    ids, classes = arrays.get("node_names", np.empty(0)), arrays.get("class_names", np.empty(0))
    if ids.shape == (graph.num_nodes,) == np.unique(ids).shape:
        graph = replace(graph, node_ids=ids.astype(str).astype(object))
    if graph.y is not None and classes.ndim == 1 and len(classes) >= graph.num_classes:
        graph = replace(graph, classes=tuple(classes.astype(str).tolist()))
    return graph if options.undirected is False else undirected(graph)

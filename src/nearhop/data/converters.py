"""Graphs from the objects of NumPy, SciPy, NetworkX and PyG. Neither of the last two is imported.

Edges are taken as given. A labelled graph without masks gets the split of `with_split`.
"""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from nearhop.data.matrices import matrix_graph
from nearhop.data.options import listed
from nearhop.data.readers import npz
from nearhop.data.splits import with_split
from nearhop.errors import NearhopError
from nearhop.graph.graph import Graph


def from_numpy(edge_index: Any, *, split_seed: int = 0, **arrays: Any) -> Graph:
    """The graph that an .npz of these arrays would give.

    Args:
        edge_index: Senders and receivers, of shape (2, edges) or (edges, 2).
        arrays: Any of `x` (dense or sparse), `y`, `train_mask`, `val_mask`, `test_mask`,
            `edge_weight`, `edge_attr` and `num_nodes`. `y` may be text, with None for unlabelled.
    """
    if unknown := sorted(set(arrays) - {"num_nodes", *npz.FIELDS}):
        raise NearhopError(
            f"there is no array {unknown[0]}; use num_nodes, {', '.join(npz.FIELDS)}"
        )
    given = {"edge_index": edge_index, **arrays}
    members = {name: _array(name, value) for name, value in given.items() if value is not None}
    classes = None
    if "y" in members and members["y"].dtype.kind not in "biuf":
        members["y"], classes = _labels(arrays["y"])
    for name, array in members.items():
        if array.dtype.kind not in "biuf":
            raise NearhopError(f"{name} has type {array.dtype}; give an array of numbers")
    graph = npz.members_source(members, "Took the edges as given.").graph()
    return with_split(replace(graph, classes=classes), split_seed)


def from_scipy(matrix: Any, **arrays: Any) -> Graph:
    """Entry (i, j) of a square matrix is an edge from i to j, and its weight unless all are 1.

    Args:
        arrays: The nodes' data, as in `from_numpy`.
    """
    graph = matrix_graph(matrix, "Took the matrix as given")
    found = {"edge_weight": graph.weights, "num_nodes": graph.num_nodes}
    return from_numpy(np.stack([graph.senders, graph.receivers]), **(found | arrays))


def from_networkx(
    graph: Any,
    *,
    features: str | Sequence[str] = (),
    label: str | None = None,
    weight: str | None = "weight",
    split_seed: int = 0,
) -> Graph:
    """The nodes keep their order and ids. An undirected edge goes both ways, and a loop once.

    Args:
        features: The node attributes, numbers or vectors, that make up `x`.
        label: The node attribute for `y`. A node without it is unlabelled.
        weight: The edge attribute for `weights`, if any edge has it. It is 1 on the others.
    """
    number = {node: i for i, node in enumerate(graph.nodes)}
    edges = [(number[u], number[v], data) for u, v, data in graph.edges(data=True)]
    if not graph.is_directed():
        edges += [(v, u, data) for u, v, data in edges if u != v]
    arrays: dict[str, Any] = {"num_nodes": len(number)}
    if any(weight in data for *_, data in edges):
        arrays["edge_weight"] = [data.get(weight, 1) for *_, data in edges]
    if label in (names := listed(features)):
        raise NearhopError(f"{label} is the label, and cannot be a feature too; take it out")
    if names:
        arrays["x"] = np.column_stack([_attribute(graph, name) for name in names])
    if label is not None:
        arrays["y"] = [value for _, value in graph.nodes(data=label)]
        if all(value is None for value in arrays["y"]):
            raise NearhopError(
                f"no node has the attribute {label!r}; set label to one that they do"
            )
    ends = np.array([[u for u, _, _ in edges], [v for _, v, _ in edges]], np.int64)
    return replace(from_numpy(ends, split_seed=split_seed, **arrays), node_ids=_ids(list(number)))


def from_pyg(data: Any, *, split: int = 0, split_seed: int = 0) -> Graph:
    """A `torch_geometric.data.Data`. `split` picks a column of masks that have several."""
    if hasattr(data, "edge_types") or getattr(data, "edge_index", None) is None:
        raise NearhopError("this is not a Data with an edge_index; give one homogeneous graph")
    arrays = {}
    for name in ("edge_index", *npz.FIELDS):
        if (tensor := getattr(data, name, None)) is not None:
            arrays[name] = tensor.detach().cpu().to_dense().numpy()
            if name.endswith("_mask") and arrays[name].ndim == 2:
                if not 0 <= split < (count := arrays[name].shape[1]):
                    raise NearhopError(f"split is {split}; choose one from 0 to {count - 1}")
                arrays[name] = arrays[name][:, split]
    return from_numpy(**arrays, num_nodes=data.num_nodes, split_seed=split_seed)


def _array(name: str, value: Any) -> np.ndarray:
    try:
        return np.asarray(value.toarray() if hasattr(value, "toarray") else value)
    except ValueError as error:
        raise NearhopError(f"{name} has rows of several lengths; make them alike") from error


def _attribute(graph: Any, name: str) -> np.ndarray:
    for node, value in graph.nodes(data=name):
        if value is None:
            raise NearhopError(f"the node {node!r} has no attribute {name!r}; give every node one")
    return _array(name, [value for _, value in graph.nodes(data=name)])


def _labels(given: Any) -> tuple[np.ndarray, tuple[str, ...] | None]:
    """Labels that are text, or that have gaps: None, NaN or the empty string."""
    column = np.asarray(given, object)
    if column.ndim == 0 or column.size != len(column):
        raise NearhopError(f"y has shape {column.shape}; give one label for each node")
    values = [v.decode(errors="replace") if isinstance(v, bytes) else v for v in column.ravel()]
    labels = [None if str(value) in ("", "nan", "<NA>") else value for value in values]
    known = [label for label in labels if label is not None]
    if all(isinstance(label, Integral) for label in known):
        return np.array([-1 if label is None else label for label in labels], np.int64), None
    if all(isinstance(label, Integral | float | np.floating) for label in known):
        return np.array(labels, np.float32), None
    number = {name: i for i, name in enumerate(sorted(set(map(str, known))))}
    return np.array([-1 if v is None else number[str(v)] for v in labels]), tuple(number)


def _ids(nodes: list[Any]) -> np.ndarray | None:
    if all(isinstance(node, Integral) and abs(int(node)) < 2**63 for node in nodes):
        return None if nodes == list(range(len(nodes))) else np.array(nodes, np.int64)
    if len(set(names := list(map(str, nodes)))) < len(nodes):
        raise NearhopError("two nodes have the same id as text, as 1 and '1' do; rename one")
    return np.array(names, object)

"""A sparse adjacency matrix as a graph: entry (i, j) is an edge from i to j, and its weight."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nearhop.data.memory import check_graph_fits
from nearhop.errors import NearhopError
from nearhop.graph.graph import Graph


def check_shape(shape: Any, entries: int) -> None:
    """Require a square matrix that fits in memory."""
    if len(shape) != 2 or shape[0] != shape[1]:
        raise NearhopError(
            f"the matrix has shape {tuple(map(int, shape))}; give a square one, with a row and a "
            "column for each node"
        )
    check_graph_fits(int(shape[0]), entries)


def matrix_graph(matrix: Any, note: str, weight: Any = None) -> Graph:
    """A stored zero is no edge. There are no weights if all are 1, or if `weight` is False."""
    from scipy.sparse import coo_array

    if weight not in (None, False):
        raise NearhopError("a matrix has no columns to choose; set data.weight to false or null")
    entries = coo_array(matrix)
    check_shape(entries.shape, entries.nnz)
    if entries.dtype.kind not in "biuf" and weight is None:
        raise NearhopError(f"its entries are {entries.dtype}; drop them with data.weight=false")
    kept = entries.data != 0
    senders, receivers = (ends[kept].astype(np.int32) for ends in entries.coords)
    weights = None
    if weight is None and (entries.data[kept] != 1).any():
        with np.errstate(over="ignore"):  # `check_graph` names the value.
            weights = entries.data[kept].astype(np.float32)
    note += ", with rows as senders" + ("." if weights is None else " and entries as weights.")
    return Graph(senders, receivers, int(entries.shape[0]), weights=weights, notes=(note,))


def sparse_matrix(arrays: Mapping[str, np.ndarray], layout: str, prefix: str = "") -> Any:
    """The validated matrix whose parts are `PREFIXdata`, `PREFIXshape` and so on."""
    import scipy.sparse

    try:
        parts = {
            name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)
        }
        places: tuple[Any, ...]
        if layout == "coo":
            places = (
                tuple(parts["coords"]) if "coords" in parts else (parts["row"], parts["col"]),
            )
        else:
            places = (parts["offsets"],) if layout == "dia" else (parts["indices"], parts["indptr"])
        build = getattr(scipy.sparse, f"{layout}_array")
        matrix = build((parts["data"], *places), shape=tuple(parts["shape"]))
        if layout not in ("coo", "dia"):
            matrix.check_format(full_check=True)  # SciPy's loops trust the indices.
    except KeyError as error:
        raise NearhopError(f"it has no array {prefix}{error.args[0]}; save it again") from error
    except (ValueError, TypeError, AttributeError, OverflowError) as error:
        raise NearhopError(f"its sparse matrix is damaged ({error}); save it again") from error
    return matrix

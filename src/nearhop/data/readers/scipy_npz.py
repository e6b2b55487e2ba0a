"""An adjacency matrix that `scipy.sparse.save_npz` wrote."""

from pathlib import Path

from nearhop.data.archive import array_names, read_arrays
from nearhop.data.matrices import check_shape, matrix_graph, sparse_matrix
from nearhop.data.options import Options
from nearhop.data.transforms import undirected
from nearhop.errors import NearhopError
from nearhop.graph.graph import Graph

DESCRIPTION = "a SciPy sparse .npz"
OPTIONS = ("weight",)
_PARTS = ("data", "shape", "indices", "indptr", "row", "col", "coords", "offsets")


def recognizes(path: Path) -> bool:
    return array_names(path) >= {"format", "data", "shape"}


def read(path: Path, options: Options) -> Graph:
    arrays, _ = read_arrays(path, _PARTS, text=["format"])
    if "format" not in arrays:
        raise NearhopError("its format is not text; write it with scipy.sparse.save_npz")
    check_shape(arrays["shape"].ravel(), arrays["data"].size)
    matrix = sparse_matrix(arrays, str(arrays["format"].astype(str)))
    graph = matrix_graph(matrix, f"Read the SciPy matrix {path.name}", options.weight)
    return graph if options.undirected is False else undirected(graph)

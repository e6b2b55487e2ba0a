"""An adjacency matrix in the Matrix Market format. Its nodes keep their ids, from 1."""

import io
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from nearhop.data.matrices import check_shape, matrix_graph
from nearhop.data.memory import check_fits
from nearhop.data.options import Options
from nearhop.data.transforms import undirected
from nearhop.errors import NearhopError
from nearhop.graph.graph import Graph

DESCRIPTION = "a Matrix Market .mtx"
OPTIONS = ("weight",)
_COPIES = 3  # Of the text, while it is decoded.
# SciPy would read 1,5 as 1.
_DECIMAL_COMMA = re.compile(rb"^[^%\n]*,", re.MULTILINE)


def recognizes(path: Path) -> bool:
    return path.name.lower().endswith((".mtx", ".mtx.gz")) and path.is_file()


def read(path: Path, options: Options) -> Graph:
    from scipy.io import mminfo, mmread

    from nearhop.data.tables.streams import open_text, unpacked_size

    check_fits(path.name, _COPIES * unpacked_size(path))
    with open_text(path) as text:
        content = text.read().strip().encode() + b"\n"
    if comma := _DECIMAL_COMMA.search(content):
        line = content.count(b"\n", 0, comma.end()) + 1
        raise NearhopError(f"line {line} has a comma; the format takes spaces and decimal points")
    try:
        rows, columns, entries, *_ = mminfo(io.BytesIO(content))
        check_shape((rows, columns), entries)
        matrix = mmread(io.BytesIO(content), spmatrix=False)
    except NearhopError:
        raise
    except (ValueError, OverflowError) as error:
        raise NearhopError(f"it is not valid Matrix Market ({error}); mend it") from error
    graph = matrix_graph(matrix, f"Read the matrix {path.name}", options.weight)
    graph = replace(graph, node_ids=np.arange(1, rows + 1))
    return graph if options.undirected is False else undirected(graph)

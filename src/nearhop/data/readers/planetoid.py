"""The Planetoid layout (Yang, Cohen and Salakhutdinov, 2016): eight files `ind.NAME.PART`.

`allx` and `ally` describe the first nodes, of which `x` and `y` repeat the training ones. Row i of
`tx` and `ty` describes the node on line i of `test.index`. `graph` lists each node's neighbours.
"""

from itertools import chain
from pathlib import Path

import numpy as np

from nearhop.data.inert_pickle import unpickle
from nearhop.data.options import Options
from nearhop.data.transforms import undirected
from nearhop.errors import NearhopError
from nearhop.graph.graph import Graph
from nearhop.graph.validation import check_edges

DESCRIPTION = "a folder of Planetoid files (ind.NAME.*)"
OPTIONS = ()
MATRICES = ("x", "y", "allx", "ally", "tx", "ty")
PARTS = (*MATRICES, "graph", "test.index")
VALIDATION_NODES = 500


def recognizes(path: Path) -> bool:
    return bool(_stems(path))


def read(path: Path, options: Options) -> Graph:
    stem, *others = _stems(path)
    if others:
        raise NearhopError(f"it holds {', '.join([stem, *others])}; give each set its own folder")
    files = {part: path / f"{stem}.{part}" for part in PARTS}
    if missing := [file.name for file in files.values() if not file.exists()]:
        raise NearhopError(f"{path} lacks {', '.join(missing)}; put all eight files there")

    parts = _matrices(files)
    senders, receivers, listed = _edges(files["graph"])
    known, train = len(parts["allx"]), len(parts["x"])
    nodes = max(listed, known + len(parts["tx"]))
    check_edges(senders, receivers, nodes, nodes)
    test = _test_ids(files["test.index"], len(parts["tx"]), range(known, nodes))

    x = np.zeros((nodes, parts["allx"].shape[1]), np.float32)
    x[:known], x[test] = parts["allx"], parts["tx"]
    y = np.full(nodes, -1, np.int32)
    y[:known], y[test] = _classes(parts["ally"]), _classes(parts["ty"])
    ids = np.arange(nodes)
    notes = [f"Read the Planetoid files {stem}.*, with their public split."]
    if blank := nodes - known - len(test):
        notes.append(f"{blank:,} nodes have no row in the files: they get zeros and no label.")
    graph = Graph(
        senders,
        receivers,
        nodes,
        x=x,
        y=y,
        train_mask=ids < train,
        val_mask=(ids >= train) & (ids < min(train + VALIDATION_NODES, known)),
        test_mask=np.isin(ids, test),
        notes=tuple(notes),
    )
    return graph if options.undirected is False else undirected(graph)


def _stems(folder: Path) -> list[str]:
    found = ((file, part) for part in PARTS for file in folder.glob(f"ind.*.{part}"))
    return sorted({file.name.removesuffix(f".{part}") for file, part in found})


def _matrices(files: dict[str, Path]) -> dict[str, np.ndarray]:
    parts = {part: unpickle(files[part]) for part in MATRICES}
    for part, matrix in parts.items():
        if not isinstance(matrix, np.ndarray) or matrix.ndim != 2:
            raise NearhopError(f"{files[part]} does not hold a matrix; replace it")
    for part, matrix in parts.items():
        expected = len(parts[f"{part[:-1]}x"]), parts[f"all{part[-1]}"].shape[1]
        if matrix.shape != expected:
            raise NearhopError(
                f"{files[part]} has shape {matrix.shape}, but the other files imply {expected}; "
                "use the files of one set"
            )
    return parts


def _classes(one_hot: np.ndarray) -> np.ndarray:
    return np.where(one_hot.any(axis=1), one_hot.argmax(axis=1), -1)


def _edges(file: Path) -> tuple[np.ndarray, np.ndarray, int]:
    """Senders, receivers, and one more than the largest node that has a list."""
    neighbours = unpickle(file)
    try:
        nodes = np.fromiter(neighbours.keys(), np.int32)
        receivers = np.fromiter(chain.from_iterable(neighbours.values()), np.int64)
        senders = np.repeat(nodes, [len(listed) for listed in neighbours.values()])
    except (AttributeError, TypeError, ValueError, OverflowError) as error:
        raise NearhopError(f"{file} does not map node ids to lists of ids; replace it") from error
    return senders, receivers, int(nodes.max(initial=-1)) + 1


def _test_ids(file: Path, count: int, allowed: range) -> np.ndarray:
    lines: dict[int, int] = {}
    text = file.read_text(encoding="utf-8-sig", errors="replace")
    for line, content in enumerate(text.splitlines(), 1):
        for word in content.split():
            if not (word.isdecimal() and len(word) < 20 and int(word) in allowed):
                raise NearhopError(
                    f"{file}, line {line}: {word[:20]!r} is not a test node; write one id from "
                    f"{allowed.start} to {allowed.stop - 1} on each line, as UTF-8 text"
                )
            if int(word) in lines:
                raise NearhopError(
                    f"{file}, line {line}: {word} is also on line {lines[int(word)]}; "
                    "list each test node once"
                )
            lines[int(word)] = line
    if len(lines) != count:
        raise NearhopError(
            f"{file} lists {len(lines)} nodes, but there are {count} rows of test features; "
            "replace it if it is truncated"
        )
    return np.fromiter(lines, np.int64)

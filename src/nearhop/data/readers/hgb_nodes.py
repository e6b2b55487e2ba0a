"""HGB's node.dat: a line for each node, with its id, name, type and perhaps its features."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nearhop.errors import NearhopError

_COMMA, _POINT, _ZERO = b",.0"
_MOSTLY_ZEROS = 0.5


class Nodes(NamedTuple):
    """For each type's number, its nodes' ids in the order of the file, and their features."""

    ids: dict[int, np.ndarray]
    x: dict[int, Any]


def records(lines: Iterable[str], file: str, least: int) -> Iterator[tuple[str, int, int, str]]:
    """Each line's place, node id, node type and last field. Label files have this form too."""
    for number, line in enumerate(lines, 1):
        if not (line := line.rstrip()):
            continue
        place, fields = f"{file}, line {number}", line.split("\t")
        if not least <= len(fields) <= 4 or not all(map(_is_number, fields[0:3:2])):
            last = "labels" if least == 4 else "features, if it has any"
            raise NearhopError(
                f"{place} begins {line[:40]!r}; write a node's id, name, type number and {last}, "
                "with tabs between them, as UTF-8 text"
            )
        yield place, int(fields[0]), int(fields[2]), "".join(fields[3:])


def read_nodes(lines: Iterable[str]) -> Nodes:
    ids, rows, widths = defaultdict(list), defaultdict(list), dict[int, int]()
    for place, node, kind, text in records(lines, "node.dat", least=3):
        width, *entries = _nonzero(text.encode(), place) if text else (0,)
        if widths.setdefault(kind, width) != width:
            raise NearhopError(
                f"{place} has {width} features, and earlier nodes of type {kind} have "
                f"{widths[kind]}; give all of a type the same number, or copy the file again"
            )
        ids[kind].append(node)
        rows[kind].append(entries)
    if not ids:
        raise NearhopError("node.dat is empty; copy it again")
    x = {kind: _matrix(rows[kind], width) for kind, width in widths.items() if width}
    return Nodes({kind: np.array(ids[kind]) for kind in sorted(ids)}, x)


def _is_number(text: str) -> bool:
    return text.strip().isdecimal() and len(text) < 18


def _nonzero(text: bytes, place: str) -> tuple[int, np.ndarray, np.ndarray]:
    """How many numbers there are, and the columns and values of those that may not be 0.

    Nearly all of a published set is zeros, and finding the others is several times as fast as
    converting everything.
    """
    chars = np.frombuffer(b"," + text + b",", np.uint8)
    commas = chars == _COMMA
    telling = ~(commas | (chars == _POINT) | (chars == _ZERO))
    telling[1:] |= commas[1:] & commas[:-1]  # an empty field
    starts = commas.nonzero()[0]
    columns = starts.searchsorted(telling.nonzero()[0]) - 1
    columns = columns[columns != np.append(-1, columns[:-1])]
    bounds = zip(starts[columns].tolist(), starts[columns + 1].tolist(), strict=True)
    try:
        values = np.array([float(text[start : stop - 1]) for start, stop in bounds])
    except ValueError as error:
        raise NearhopError(f"{place}: {error}; write numbers with commas between them") from error
    if not (np.abs(values) <= np.finfo(np.float32).max).all():
        raise NearhopError(f"{place} has a feature that is NaN or infinite; replace it")
    return len(starts) - 1, columns, values


def _matrix(rows: list[Any], width: int) -> Any:
    columns, values = (np.concatenate(part) for part in zip(*rows, strict=True))
    offsets = np.cumsum([0, *(len(row[0]) for row in rows)])
    matrix = sparse.csr_array((values.astype(np.float32), columns, offsets), (len(rows), width))
    matrix.eliminate_zeros()
    return matrix if matrix.nnz < _MOSTLY_ZEROS * len(rows) * width else matrix.toarray()

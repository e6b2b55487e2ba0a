"""A short digest of a graph's contents, which tells whether two runs had the same data."""

from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
from xxhash import xxh3_128

from nearhop.data.store import Store

_IDS_AT_A_TIME = 1 << 16


def fingerprint(graph: Any) -> str:
    """32 hex digits that change with any array, id or name of a graph, a typed graph or a store.

    Notes and paths do not count. A store is known by the checksums that it already has, so it is
    not read, and it differs from the graph that it was prepared from. Lists, dicts and dataclasses
    of arrays are taken too.
    """
    digest = xxh3_128()
    for piece in _pieces(graph):
        digest.update(piece)
    return digest.hexdigest()


def _pieces(value: Any) -> Iterator[Any]:
    if isinstance(value, Store):
        yield from _pieces([value.num_nodes, value.manifest.checksums, value.manifest.shards])
    elif hasattr(value, "tocsr"):
        rows = value.tocsr()
        yield from _pieces([rows.shape, rows.indptr, rows.indices, rows.data])
    elif is_dataclass(value):
        named = {field.name: getattr(value, field.name) for field in fields(value) if field.init}
        # Fields that are unset or empty are left out, so that adding one changes no fingerprint.
        given = {k: v for k, v in named.items() if k != "notes" and not _is_unset(v)}
        yield from _pieces(given)
    elif isinstance(value, Mapping):
        yield from _pieces(list(value.items()))
    elif isinstance(value, list | tuple):
        yield f"[{len(value)}".encode()
        for item in value:
            yield from _pieces(item)
    elif value is None or isinstance(value, str | int | float | np.number):
        yield ascii(str(value)).encode()
    else:
        array = np.asarray(value)
        yield f"{array.dtype.name}{array.shape}".encode()
        flat = np.ascontiguousarray(array).reshape(-1)
        if array.dtype.hasobject:
            for start in range(0, len(flat), _IDS_AT_A_TIME):
                yield ascii(flat[start : start + _IDS_AT_A_TIME].tolist()).encode()
        else:
            yield flat.view(np.uint8)


def _is_unset(value: Any) -> bool:
    return value is None or (isinstance(value, tuple | Mapping) and not value)

"""The nodes of several types in one numbering, and the features of any of them."""

import json
import zlib
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from scipy import sparse

from nearhop.graph.typed import TypedGraph
from nearhop.graph.typed_blocks import DenseFeatures, TypedFeatures, entry_key
from nearhop.training.typed.placement import Placement

_SPARSE = 0.1
"""Up to this share of non-zeros, a sum over the entries is faster than a dense product."""


@dataclass(frozen=True)
class Nodes:
    """The nodes are numbered type after type, from the target's; see `TypedFeatures` for the rest.

    Attributes:
        first: The number of each type's first node.
        entries: The wide matrix without the `dense` features, and with an empty row at the end.
        droppable: For each of its columns, whether it is a feature.
        dense: For each type that is kept dense, its first column and its features.
    """

    first: dict[str, int]
    targets: int
    widths: tuple[int, ...]
    entries: sparse.csr_array
    droppable: np.ndarray
    dense: dict[str, tuple[int, np.ndarray]]
    schema: int

    @property
    def count(self) -> int:
        return self.entries.shape[0] - 1

    def features(self, ids: np.ndarray, placement: Placement) -> TypedFeatures:
        """The features of the rows that hold the nodes `ids`, or -1 for padding."""
        shares = ids.reshape(placement.devices, -1)
        matrices = [self.entries[share].tocoo() for share in shares]
        edges = placement.room(max(matrix.nnz for matrix in matrices))
        dense = [self._dense(name, shares, placement) for name in self.dense]

        def on_device(device: int) -> TypedFeatures:
            matrix, parts = matrices[device], tuple(part[device] for part in dense)
            block = placement.local(matrix.col, matrix.row, *matrix.shape[::-1], edges=edges)
            keys = entry_key(shares[device][matrix.row], matrix.col) * self.droppable[matrix.col]
            values, keys = (np.pad(part, (0, edges - matrix.nnz)) for part in (matrix.data, keys))
            return TypedFeatures(block, values, keys, parts, self.widths, self.schema)

        each = map(on_device, range(placement.devices))
        return jax.tree.map(lambda *parts: np.concatenate(parts), *each)

    def _dense(self, name: str, shares: np.ndarray, placement: Placement) -> list[DenseFeatures]:
        (column, x), first = self.dense[name], self.first[name]
        own = (shares >= first) & (shares < first + len(x))
        capacity, parts = placement.room(int(own.sum(1).max(initial=1))), []
        for share, rows in zip(shares, map(np.flatnonzero, own), strict=True):
            spare = 0, capacity - len(rows)
            ids = np.pad(share[rows], spare, constant_values=first)
            rows = np.pad(rows, spare, constant_values=len(share)).astype(np.int32)
            parts.append(DenseFeatures(x[ids - first], rows, ids, column))
        return parts


def number_nodes(graph: TypedGraph, types: Collection[str], inputs: str, edges: Any) -> Nodes:
    """The nodes of `types` in an occupied graph, with the features that `inputs` chooses.

    `edges` names the relations or the metapaths, for the schema.
    """
    first, widths, parts, droppable, dense = dict[str, int](), list[int](), [], list[Any](), {}
    for name in (name for name in graph.counts if name in types):
        count = graph.counts[name]
        first[name] = sum(graph.counts[earlier] for earlier in first)
        chosen = inputs == "all" or (inputs == "target" and name == graph.target)
        x = graph.x.get(name) if chosen else None
        if x is None:
            entries = sparse.eye_array(count)
        elif (x.nnz if sparse.issparse(x) else np.count_nonzero(x)) <= _SPARSE * np.prod(x.shape):
            entries = sparse.coo_array(x if sparse.issparse(x) else np.asarray(x, np.float32))
        else:
            rows = np.asarray(x.toarray() if sparse.issparse(x) else x, np.float32)
            entries, dense[name] = sparse.coo_array(x.shape), (sum(widths) + len(widths), rows)
        widths.append(entries.shape[1])
        parts.append(sparse.hstack([entries, sparse.coo_array(np.ones((count, 1)))]))
        droppable += [np.full(widths[-1], x is not None), [False]]
    matrix = sparse.csr_array(sparse.block_diag([*parts, sparse.coo_array((1, 0))]), dtype="f4")
    targets = graph.counts[graph.target]
    schema = zlib.crc32(json.dumps([list(first), widths, edges], default=int).encode())
    return Nodes(first, targets, tuple(widths), matrix, np.concatenate(droppable), dense, schema)

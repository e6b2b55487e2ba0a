"""A graph with several types of node and of edge."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from nearhop.errors import NearhopError
from nearhop.graph.graph import MASKS, Graph
from nearhop.graph.validation import MAX_ID, check_count, check_edges, check_finite, check_rows


class Relation(NamedTuple):
    """Edges `senders[e] -> receivers[e]`. The nodes of each type are numbered from 0."""

    sender_type: str
    receiver_type: str
    senders: Any
    receivers: Any


@dataclass(frozen=True, eq=False)
class TypedGraph:
    """Named types of node, named relations between them, and labels on the nodes of one type.

    Edges are taken as given: a relation's reverse is a relation of its own.

    Attributes:
        counts: How many nodes each type has.
        target: The type that `y`, the masks, `node_ids` and `classes` describe, as in `Graph`.
        x: For each type that has features, a NumPy or a SciPy sparse matrix of any width.
        notes: What was done to the graph as it was read, a sentence each.
    """

    counts: Mapping[str, int]
    relations: Mapping[str, Relation]
    target: str
    x: Mapping[str, Any] = field(default_factory=dict)
    y: Any = None
    train_mask: Any = None
    val_mask: Any = None
    test_mask: Any = None
    notes: tuple[str, ...] = ()
    node_ids: np.ndarray | None = None
    classes: tuple[str, ...] | None = None

    @property
    def num_nodes(self) -> int:
        return int(sum(self.counts.values()))

    @property
    def num_edges(self) -> int:
        return sum(len(relation.senders) for relation in self.relations.values())

    @property
    def num_features(self) -> int:
        """The width of the target type's features, or 0 without any."""
        return self.x[self.target].shape[1] if self.target in self.x else 0

    def labelled(self) -> Graph:
        """The target type's nodes, with their labels and split, and no edges."""
        names = ("y", *MASKS, "node_ids", "classes")
        check_typed(self)
        fields = {name: getattr(self, name) for name in names}
        return Graph(None, None, self.counts[self.target], **fields)

    def occupied(self) -> Self:
        """Without the types that have no nodes and the relations that have no edges.

        The target type comes first, so its nodes keep their numbers when all types are numbered
        one after another.
        """
        types = sorted(self.counts, key=lambda name: name != self.target)
        counts = {name: int(self.counts[name]) for name in types if self.counts[name]}
        return replace(
            self,
            counts=counts,
            relations={name: r for name, r in self.relations.items() if len(r.senders)},
            x={name: rows for name, rows in self.x.items() if name in counts},
        )


def check_typed(graph: TypedGraph) -> None:
    """Require known types, edges in range, and a finite row of features for each node."""

    def count(name: str, role: str) -> int:
        if name not in graph.counts:
            types = ", ".join(map(str, graph.counts))
            raise NearhopError(f"{role} is {name!r}, which is no node type; use one of {types}")
        return graph.counts[name]

    for name in graph.counts:
        check_count(f"the number of {name} nodes", graph.counts[name], least=0)
    if graph.num_nodes > MAX_ID:
        raise NearhopError(f"there are {graph.num_nodes} nodes; use at most {MAX_ID}")
    check_count(f"the number of {graph.target} nodes", count(graph.target, "the target"))
    for name, relation in graph.relations.items():
        if not isinstance(relation, Relation):
            raise NearhopError(
                f"relation {name} is a {type(relation).__name__}; give a "
                "nearhop.Relation(sender_type, receiver_type, senders, receivers)"
            )
        counts = [count(end, f"an end of relation {name}") for end in relation[:2]]
        try:
            check_edges(np.asarray(relation.senders), np.asarray(relation.receivers), *counts)
        except NearhopError as error:
            raise NearhopError(f"in relation {name}, {error}") from error
    if not isinstance(graph.x, Mapping):
        raise NearhopError("x is not a mapping; give {type: matrix} for the types with features")
    for name, rows in graph.x.items():
        if getattr(rows, "ndim", None) != 2 or not rows.shape[1]:
            raise NearhopError(f"x[{name!r}] is not a matrix with columns; give one, or none")
        check_rows(f"x[{name!r}]", rows, count(name, "a key of x"), f"{name} node")
        if sparse.issparse(rows):
            check_finite(f"x[{name!r}]", rows.tocsr().data, "stored value")
        else:
            check_finite(f"x[{name!r}]", rows, "node")

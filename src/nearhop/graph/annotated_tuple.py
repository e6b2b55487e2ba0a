"""A `jraph.GraphsTuple` that also carries the parts of a `Graph` for which it has no field."""

from typing import Any, Self

import jax
import jraph

from nearhop.graph.graph import Graph


@jax.tree_util.register_pytree_node_class
class AnnotatedGraphsTuple(jraph.GraphsTuple):
    """The seven usual fields, and attributes that survive `_replace` and JAX's transformations.

    Code that builds a new tuple, as `jraph.batch` does, returns a plain one.

    Attributes:
        rest: The graph without the seven fields: `rest.y`, `rest.train_mask` and so on.
        sizes_added: Whether the graph had no `n_node` and `n_edge` of its own.
    """

    rest: Graph | None = None
    sizes_added: bool = False

    @classmethod
    def of(cls, fields: Any, rest: Graph | None, sizes_added: bool) -> Self:
        graphs = cls(*fields)
        graphs.rest, graphs.sizes_added = rest, sizes_added
        return graphs

    def _replace(self, **changes: Any) -> Self:
        return self.of(super()._replace(**changes), self.rest, self.sizes_added)

    def tree_flatten(self) -> tuple[tuple[Any, ...], bool]:
        return (*self, self.rest), self.sizes_added

    @classmethod
    def tree_unflatten(cls, sizes_added: bool, children: tuple[Any, ...]) -> Self:
        return cls.of(children[:-1], children[-1], sizes_added)

"""From what a user calls a metapath to the relations along it."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from nearhop.errors import NearhopError
from nearhop.graph.typed import TypedGraph


class Metapath(NamedTuple):
    """Relations to follow in turn, and the node types before, between and after them."""

    relations: tuple[str, ...]
    types: tuple[str, ...]

    @property
    def name(self) -> str:
        return "-".join(self.types)


def resolve(graph: TypedGraph, wanted: Sequence[str | Sequence[str]] | None) -> list[Metapath]:
    """The metapaths `wanted`, each of which must end at the target type.

    One is written as its types ("paper-author-paper"), their initials ("PAP") or a list of its
    relations. None means the shortest way from the target type to each other type and back.
    """
    if wanted is None:
        return _round_trips(graph.occupied())
    if isinstance(wanted, str) or not isinstance(wanted, Sequence) or not wanted:
        raise NearhopError(f"metapaths is {wanted!r}; give a list, such as [PAP,PSP]")
    return [
        _along(graph, _between(graph, _types(graph, path)) if isinstance(path, str) else path)
        for path in wanted
    ]


def _along(graph: TypedGraph, names: Sequence[str]) -> Metapath:
    listed = isinstance(names, Sequence) and all(isinstance(name, str) for name in names)
    if not listed or not names or not set(names) <= graph.relations.keys():
        raise NearhopError(
            f"the metapath {names!r} is not a list of relations; "
            f"use one or more of {', '.join(graph.relations)}"
        )
    steps = [graph.relations[name] for name in names]
    for (name, before), (other, after) in pairwise(zip(names, steps, strict=True)):
        if before.receiver_type != after.sender_type:
            raise NearhopError(
                f"in a metapath, {name} ends at {before.receiver_type} and {other} starts at "
                f"{after.sender_type}; make each relation start where the one before ends"
            )
    path = Metapath(tuple(names), (steps[0].sender_type, *(step.receiver_type for step in steps)))
    if path.types[-1] != graph.target:
        raise NearhopError(
            f"the metapath {path.name} ends at {path.types[-1]}; "
            f"make it end at {graph.target}, the type that has labels"
        )
    return path


def _types(graph: TypedGraph, path: str) -> list[str]:
    if "-" in path:
        found = [[name for name in graph.counts if name == word] for word in path.split("-")]
    else:
        found = [[name for name in graph.counts if name[:1].upper() == c.upper()] for c in path]
    if len(found) < 2 or any(len(names) != 1 for names in found):
        raise NearhopError(
            f"the metapath {path!r} does not name two or more node types clearly; join some of "
            f"{', '.join(graph.counts)} with hyphens, or list its relations"
        )
    return [names[0] for names in found]


def _between(graph: TypedGraph, types: Sequence[str]) -> list[str]:
    names = []
    for ends in pairwise(types):
        found = [name for name, relation in graph.relations.items() if relation[:2] == ends]
        found = [name for name in found if len(graph.relations[name].senders)] or found[:1]
        if len(found) != 1:
            raise NearhopError(
                f"{len(found)} relations lead from {ends[0]} to {ends[1]}; write the metapath "
                f"{'-'.join(types)} as a list of relations, from {', '.join(graph.relations)}"
            )
        names += found
    return names


def _round_trips(graph: TypedGraph) -> list[Metapath]:
    def shortest(backwards: bool) -> dict[str, tuple[str, ...]]:
        routes: dict[str, tuple[str, ...]] = {graph.target: ()}
        for reached in (queue := [graph.target]):
            for name, relation in graph.relations.items():
                near, far = relation[1::-1] if backwards else relation[:2]
                if near == reached and far not in routes:
                    routes[far] = (*routes[near], name)
                    queue.append(far)
        return routes

    out, back = shortest(False), shortest(True)
    others = [name for name in graph.counts if out.get(name) and name in back]
    if not others:
        raise NearhopError(
            f"no relations lead from {graph.target} to another type and back; "
            "name the model's metapaths, or use RGCN"
        )
    return [_along(graph, out[name] + back[name][::-1]) for name in others]

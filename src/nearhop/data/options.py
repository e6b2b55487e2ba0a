"""The choices that say how to read a graph, where its files leave them open."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

from nearhop.errors import NearhopError

Column = str | int
"""A column's name, in any letter case, or else its number, from 1."""

LABEL_TYPES = ("classes", "values")
DECIMALS = ("point", "comma")
_LASTING = ("undirected", "sender", "receiver", "weight", "id", "fill")
JSON_FILE = r".*\.json(\.(gz|bz2|zst))?"


@dataclass(frozen=True)
class Like:
    """The graph that a model was trained on, whose features another must have too.

    Attributes:
        options: How it was read, which holds for another wherever that has the choice.
    """

    columns: tuple[str, ...] | None
    width: int
    options: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Options:
    """None leaves a choice to the format and the content. docs/your-graph.md describes each."""

    nodes: Any = None
    id: Column | None = None
    label: Column | Sequence[Column] | None = None
    label_type: str | None = None
    unlabelled: Any = None
    features: Any = None
    ignore: Column | Sequence[Column] | None = None
    fill: float | None = None
    split: Column | None = None
    sender: Column | None = None
    receiver: Column | None = None
    weight: Column | None = None
    undirected: bool | None = None
    header: bool | None = None
    decimal: str | None = None
    encoding: str | None = None
    like: Like | None = None

    def __post_init__(self) -> None:
        flag = (True, False)
        allowed = {"label_type": LABEL_TYPES, "decimal": DECIMALS}
        for key, choices in (allowed | {"undirected": flag, "header": flag}).items():
            if (value := getattr(self, key)) not in (None, *choices):
                shown = " or ".join(str(choice).lower() for choice in choices)
                raise NearhopError(f"data.{key} is {value!r}; choose {shown}")

    def following(self, taken: Collection[str]) -> "Options":
        """With the open choices, among those `taken` by a format, made as for the graph `like`."""
        earlier = self.like.options if self.like else {}
        lasting = (key for key in _LASTING if key in (*taken, "undirected"))
        return replace(self, **{k: earlier.get(k) for k in lasting if getattr(self, k) is None})

    def check_only(self, taken: Collection[str], kind: str) -> None:
        """Refuse a choice that a format does not have. Any graph can be made undirected."""
        for key in KEYS:
            if getattr(self, key) is not None and key not in (*taken, "undirected"):
                raise NearhopError(f"data.{key} does not apply to {kind}; leave it out")


KEYS = tuple(each.name for each in fields(Options) if each.name != "like")


def names_json(features: Any) -> bool:
    """Whether the choice of features is a file, and not columns."""
    return bool(re.fullmatch(JSON_FILE, str(features), re.IGNORECASE))


def listed(choice: Any) -> list[Any]:
    """A choice of several, of one or, with None or False, of none."""
    if choice is None or choice is False:
        return []
    return list(choice) if isinstance(choice, list | tuple) else [choice]

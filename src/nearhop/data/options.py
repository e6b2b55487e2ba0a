"""The choices that say how to read a graph, where its files leave them open."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields
from typing import Any

from nearhop.errors import NearhopError

Column = str | int
"""A column's name, in any letter case, or else its number, from 1."""

LABEL_TYPES = ("classes", "values")
DECIMALS = ("point", "comma")
JSON_FILE = r".*\.json(\.(gz|bz2|zst))?"


@dataclass(frozen=True)
class Like:
    """The features of a graph that a model was trained on, which another must have too."""

    columns: tuple[str, ...] | None
    width: int


@dataclass(frozen=True)
class Options:
    """None leaves a choice to the format and the content. docs/data.md describes each."""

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

    def check_only(self, taken: Collection[str], kind: str) -> None:
        """Refuse a choice that a format does not have. Any graph can be made undirected."""
        for key in KEYS:
            if getattr(self, key) is not None and key not in (*taken, "undirected"):
                raise NearhopError(f"data.{key} does not apply to {kind}; leave it out")


KEYS = tuple(field.name for field in fields(Options) if field.name != "like")


def names_json(features: Any) -> bool:
    """Whether the choice of features is a file, and not columns."""
    return bool(re.fullmatch(JSON_FILE, str(features), re.IGNORECASE))


def listed(choice: Any) -> list[Any]:
    """A choice of several, of one or, with None or False, of none."""
    if choice is None or choice is False:
        return []
    return list(choice) if isinstance(choice, list | tuple) else [choice]

"""The remedy for a name that does not exist."""

from collections.abc import Iterable
from difflib import get_close_matches


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known name most like `name`. Dotted names also match by their last part."""
    known = list(known)
    last = name.rpartition(".")[2].lower()
    by_last = {key.rpartition(".")[2].lower(): key for key in reversed(known)}
    if last in by_last:
        return by_last[last]
    similar = [by_last[part] for part in get_close_matches(last, by_last, cutoff=0.65)]
    return similar[0] if similar else None


def unknown_key(key: str, known: list[str]) -> str:
    """The line for a dotted `key` that is not among the `known` ones."""
    section = key.rpartition(".")[0]
    siblings = [name for name in known if section and name.startswith(f"{section}.")]
    sections = [name.partition(".")[0] for name in known]
    if match := nearest(key, siblings) or nearest(key, [*known, *sections, "experiment"]):
        remedy = f"did you mean {match}?"
    elif siblings:
        remedy = f"{section} has {', '.join(name.partition('.')[2] for name in siblings)}."
    else:
        remedy = "--help lists the keys."
    return f"there is no key {key!r}; {remedy}"


def suggest(name: str, known: Iterable[str]) -> str:
    """Name the nearest match, if there is one, and list the choices."""
    known = list(known)
    choices = f"choose from {', '.join(known)}"
    match = nearest(name, known)
    return f"did you mean {match}? Otherwise {choices}" if match else choices

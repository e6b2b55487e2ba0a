"""Check a composed config against frozen dataclasses, and convert between the two.

A field is another such dataclass, or is `Annotated` with a `Rule`. A dataclass with a field
`arguments` is open: the keys that it does not name are collected there.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import MISSING, dataclass, fields, is_dataclass
from typing import Annotated, Any

from nearhop.cli.suggestions import unknown_key
from nearhop.errors import NearhopError

UNSET = "???"
"""OmegaConf's mark for a value that the user must give."""


@dataclass(frozen=True)
class Rule:
    """The values that a key accepts, in words and as a test."""

    wanted: str
    holds: Callable[[Any], bool]

    def or_null(self) -> "Rule":
        return Rule(f"{self.wanted}, or null", lambda value: value is None or self.holds(value))


def whole(least: int, bits: int = 31) -> Rule:
    wanted = f"a whole number, at least {least} and below 2**{bits}"
    return Rule(wanted, lambda value: type(value) is int and least <= value < 2**bits)


def number(wanted: str, holds: Callable[[float], bool]) -> Rule:
    return Rule(wanted, lambda v: type(v) in (int, float) and math.isfinite(v) and holds(v))


def one_of(*choices: str) -> Rule:
    return Rule(f"one of {', '.join(choices)}", lambda value: value in choices)


TEXT = Rule("text (quote a number)", lambda value: isinstance(value, str) and value != "")
Flag = Annotated[bool, Rule("true or false", lambda value: isinstance(value, bool))]
Count = Annotated[int, whole(1)]
Text = Annotated[str, TEXT]


def parse[T](schema: type[T], values: Any, section: str = "") -> T:
    """An instance of `schema` from nested dicts. Raises `NearhopError` naming the first bad key."""
    prefix = f"{section}." if section else ""
    named = dict(_named_fields(schema))
    if not isinstance(values, dict):
        raise NearhopError(
            f"{section} is {values!r}, but it is a section; set its keys: "
            + ", ".join(prefix + name for name in named)
        )
    others = {key: value for key, value in values.items() if key not in named}
    parsed: dict[str, Any] = {"arguments": others} if _is_open(schema) else {}
    if others and not parsed:
        raise NearhopError(_unknown(prefix + str(next(iter(others))), keys_of(schema, prefix)))
    for name, field in named.items():
        key, value = prefix + name, values.get(name, field.default)
        if value is MISSING or value == UNSET:
            raise NearhopError(f"{key} has no value; add {key}=VALUE")
        if is_dataclass(field.type):
            value = parse(field.type, value, key)  # type: ignore[arg-type]
        elif not (rule := field.type.__metadata__[0]).holds(value):
            raise NearhopError(f"{key} is {_shown(value)}; it must be {rule.wanted}")
        parsed[name] = value
    return schema(**parsed)


def unparse(config: Any) -> Any:
    """The nested dicts that `parse` makes `config` from."""
    if not is_dataclass(config):
        return config
    values = {name: unparse(getattr(config, name)) for name, _ in _named_fields(config)}
    return values | getattr(config, "arguments", {})


def keys_of(schema: Any, prefix: str = "") -> list[str]:
    """Every dotted key that `schema` names, with its open sections' `usual_arguments`."""
    keys = []
    for name, field in _named_fields(schema):
        nested = is_dataclass(field.type)
        keys += keys_of(field.type, f"{prefix}{name}.") if nested else [prefix + name]
    usual = getattr(schema, "usual_arguments", None)
    return keys + (keys_of(usual, prefix) if usual else [])


def _named_fields(schema: Any) -> Iterator[tuple[str, Any]]:
    return ((field.name, field) for field in fields(schema) if field.name != "arguments")


def _is_open(schema: Any) -> bool:
    return any(field.name == "arguments" for field in fields(schema))


def _shown(value: Any) -> str:
    return "null" if value is None else repr(value)


def _unknown(key: str, known: list[str]) -> str:
    if key == "experiment":
        return "the experiment file's keys are out of place; start it with `# @package _global_`"
    return unknown_key(key, known)

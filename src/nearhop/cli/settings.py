"""Comparing runs' configs, key by key."""

from collections.abc import Iterable
from typing import Any

COST_ONLY = ("kernel", "prune", "paths", "features", "cache", "pool", "checkpoint")
"""The keys and sections that change what a run costs, and not its result."""


def flattened(config: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """The values by dotted key."""
    flat: dict[str, Any] = {}
    for name, value in config.items():
        key = f"{prefix}{name}"
        flat |= flattened(value, f"{key}.") if isinstance(value, dict) else {key: value}
    return flat


def is_under(key: str, sections: Iterable[str]) -> bool:
    return any(f"{key}.".startswith(f"{section}.") for section in sections)

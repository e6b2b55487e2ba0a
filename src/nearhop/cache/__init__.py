"""Keeping feature rows on the device: batch reuse (BRGraph), static caches, and both at once."""

from nearhop.cache.matching import match
from nearhop.cache.ranking import batch_probabilities
from nearhop.cache.table import Cache, Directory, Lookup, init, lookup, write

__all__ = [
    "Cache",
    "Directory",
    "Lookup",
    "batch_probabilities",
    "init",
    "lookup",
    "match",
    "write",
]

"""Where the features live and which cache they get, with `auto` settled."""

from numbers import Real
from typing import NamedTuple

import numpy as np

from nearhop.cache.memory import device_memory
from nearhop.errors import NearhopError
from nearhop.graph.validation import check_choice

HOMES = ("auto", "device", "host", "store", "pool")
CACHES = ("auto", "none", "degree", "reachable", "reuse", "hybrid")
_FRACTION = 0.1
_BATCHES_IN_FLIGHT = 4
"""The cache's own room for a batch, the step's copy of it, and those being fetched."""


class Choice(NamedTuple):
    """A home, a cache, and the most rows that the cache's static part may hold."""

    features: str
    cache: str
    static: int

    @property
    def reuse(self) -> bool:
        return self.cache in ("reuse", "hybrid")


def check_settings(
    features: str, cache: str, fraction: float | None, stored: bool, devices: int
) -> None:
    check_choice("features", features, HOMES)
    check_choice("cache", cache, CACHES)
    if fraction is not None and not (isinstance(fraction, Real) and 0 <= fraction <= 1):
        raise NearhopError(f"cache.fraction is {fraction!r}; give a share of the nodes, 0 to 1")
    if features == "device" and (cache not in ("auto", "none") or fraction is not None):
        raise NearhopError(
            "features=device leaves nothing to cache; use features=host, or leave the cache out"
        )
    if features == "store" and not stored:
        raise NearhopError(
            "features=store needs a store that has its split; make one with `nearhop prepare`, and "
            "give its folder as data.path with no key that changes the data"
        )
    if devices > 1 and features not in ("auto", "pool"):
        raise NearhopError(
            f"features={features} is for one device; with pool.devices={devices} use features=pool"
        )


def choose(
    features: str,
    cache: str,
    fraction: float | None,
    stored: bool,
    devices: int,
    x: np.ndarray,
    batch_rows: int,
) -> Choice:
    """Settle checked settings. `auto` leaves half of the free memory to the model."""
    row_bytes = x[:1].nbytes
    fitting = device_memory().free // 2 // row_bytes if row_bytes else len(x)
    if features == "auto" and devices > 1:
        features = "pool"
    elif features == "auto":
        stays = cache == "auto" and fraction is None and len(x) <= fitting
        features = "device" if stays else "store" if stored else "host"
    if features == "device":
        return Choice(features, "none", 0)
    if cache == "auto" and fraction is None:
        # Devices on one CPU share its memory, and so the pool's are each given a share of it.
        spare = fitting // devices - _BATCHES_IN_FLIGHT * batch_rows
        spare -= len(x) // devices if features == "pool" else 0
        return Choice(features, "hybrid", int(np.clip(spare, 0, len(x))))
    static = round(len(x) * (_FRACTION if fraction is None else fraction))
    cache = "hybrid" if cache == "auto" else cache
    return Choice(features, cache, 0 if cache in ("none", "reuse") else static)

"""The prepared store: a graph on disk, sorted by receiver, that can be larger than memory."""

from typing import TYPE_CHECKING, Any

from nearhop.data.store.manifest import is_store
from nearhop.data.store.reading import EdgeRange, EdgeRows, Store, open_store

if TYPE_CHECKING:
    from nearhop.data.store.preparation import prepare

__all__ = ["EdgeRange", "EdgeRows", "Store", "is_store", "open_store", "prepare"]


def __getattr__(name: str) -> Any:
    # Preparing needs numba and the readers, which opening a store does not.
    if name == "prepare":
        from nearhop.data.store.preparation import prepare

        return prepare
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

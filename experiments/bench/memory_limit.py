"""Running a command in less memory than its data, page cache included."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil

from bench.launcher import FAILED, NoResultError


@contextmanager
def limited(size: int) -> Iterator[None]:
    """Hold all of the machine's available memory but `size` bytes."""
    if psutil.swap_memory().total:
        raise NoResultError(FAILED, "memory cannot be held while the machine has swap")
    held = []
    while (spare := psutil.virtual_memory().available - size) > 2**20:
        held.append(np.ones(min(spare, 2**28), np.uint8))
    yield


def forget(folder: Path) -> None:
    """Drop the folder's files from the page cache, so that every run starts from the disk."""
    for path in folder.iterdir():
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

"""Files and folders that appear under their name whole, or not at all.

Each is built in a hidden folder beside its destination, flushed to disk and renamed. The writer
holds a lock in that folder, so the next writer of the same name can tell what a killed one left
behind, and removes it.
"""

import ctypes
import glob
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from nearhop.errors import NearhopError

_SUFFIX = ".nearhop-partial"
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


@contextmanager
def atomic_file(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path to write. When the block ends without an error, that file replaces `path`.

    Its folder is scratch space, on the same disk. An `OSError` becomes a `NearhopError`.
    """
    with _staging(path) as (target, staging):
        if target.exists() and not target.is_file():
            raise NearhopError(f"{path} exists and is not a regular file; choose another name")
        new = staging / "new" / target.name
        yield new
        _flush(new)
        new.replace(target)


@contextmanager
def atomic_folder(path: str | os.PathLike[str], *, overwrite: bool = False) -> Iterator[Path]:
    """Yield an empty folder to fill. When the block ends without an error, it becomes `path`.

    A folder at `path` that is not empty is replaced only with `overwrite`. An `OSError` becomes a
    `NearhopError`.
    """
    with _staging(path) as (target, staging):
        if target.exists() and not target.is_dir():
            raise NearhopError(f"{path} exists and is not a folder; choose another name")
        if not overwrite and target.exists() and any(target.iterdir()):
            raise NearhopError(f"{path} already exists; choose another name, or overwrite it")
        new = staging / "new"
        yield new
        for entry in (*new.rglob("*"), new):
            _flush(entry)
        if overwrite and target.exists():
            if _exchange(new, target):
                return
            target.rename(staging / "old")  # `_discard` puts it back if the next step never ends.
        new.rename(target)


@contextmanager
def _staging(path: str | os.PathLike[str]) -> Iterator[tuple[Path, Path]]:
    """Yield the destination, with links followed, and a locked folder with an empty `new` in it."""
    target = Path(os.path.realpath(os.path.expanduser(path)))
    prefix = f".{target.name}."
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        for stale in target.parent.glob(f"{glob.escape(prefix)}????????{_SUFFIX}"):
            # A lock that is held raises TimeoutError, which is an OSError.
            with suppress(OSError), FileLock(stale / "lock", timeout=0):
                _discard(stale, target)
        staging = Path(tempfile.mkdtemp(_SUFFIX, prefix, target.parent))
        try:
            with FileLock(staging / "lock"):
                (staging / "new").mkdir()
                yield target, staging
                _flush(target.parent)
        finally:
            _discard(staging, target)
    except OSError as error:
        raise NearhopError(
            f"cannot write {path}: {error.strerror or error}; "
            "choose a place that is writable and has room"
        ) from error


def _discard(staging: Path, target: Path) -> None:
    if (staging / "old").exists() and (staging / "new").exists() and not target.exists():
        (staging / "old").rename(target)
    shutil.rmtree(staging, ignore_errors=True)


def _exchange(first: Path, second: Path) -> bool:
    """Swap two paths in one step. False where the system or the file system (NFS, say) cannot."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    names = os.fsencode(first), os.fsencode(second)
    return bool(rename and rename(_AT_FDCWD, names[0], _AT_FDCWD, names[1], _RENAME_EXCHANGE) == 0)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

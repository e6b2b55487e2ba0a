"""Running a command in less memory than its data, page cache included."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.launcher import NOT_INSTALLED, NoResultError


@contextmanager
def limited(size: int) -> Iterator[list[str]]:
    """The words that run a command in a control group of `size` bytes, below this process's own."""
    groups = Path("/proc/self/cgroup").read_text()
    if found := re.search(r":memory:/(.*)", groups):
        parent, setting = Path("/sys/fs/cgroup/memory", found[1]), "memory.limit_in_bytes"
    else:
        parent, setting = Path("/sys/fs/cgroup", re.search(r"0::/(.*)", groups)[1]), "memory.max"
    group = parent / f"nearhop-benchmark-{os.getpid()}"
    try:
        group.mkdir()
        try:
            (group / setting).write_text(str(size))
            yield ["sh", "-c", 'echo $$ > "$0" && exec "$@"', str(group / "cgroup.procs")]
        finally:
            group.rmdir()
    except OSError as error:
        raise NoResultError(NOT_INSTALLED, f"cannot limit memory: {error}") from error


def forget(folder: Path) -> None:
    """Drop the folder's files from the page cache, where they would not count against a limit."""
    for path in folder.iterdir():
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

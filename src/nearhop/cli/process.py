"""Settings and measurements of the whole process, which only the command may touch."""

import ctypes
import gc
import os
import platform
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
from pathlib import Path

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -3, -4, -8  # from glibc's malloc.h


def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


@cache
def keep_freed_memory() -> None:
    """Stop glibc from unmapping large buffers, which XLA would fault in again on every step.

    Call it before any thread starts, since a thread keeps the arena that it first gets.
    """
    if libc := _glibc():
        libc.mallopt(_ARENA_MAX, 1)
        libc.mallopt(_MMAP_MAX, 0)
        libc.mallopt(_TRIM_THRESHOLD, 2**31 - 1)


@contextmanager
def giving_back_memory() -> Iterator[None]:
    """Suspend `keep_freed_memory` for set-up, whose buffers are of sizes that never come again."""
    libc = _glibc() if keep_freed_memory.cache_info().currsize else None
    if libc:
        libc.mallopt(_MMAP_THRESHOLD, 2**22)
        libc.mallopt(_MMAP_MAX, 2**16)
    try:
        yield
    finally:
        if libc:
            libc.mallopt(_MMAP_MAX, 0)


@cache
def import_for_good(module: str) -> None:
    """Import `module` out of the garbage collector's sight, now, later and at exit.

    JAX and Flax make many objects that never die, and visiting them slows a short run.
    """
    gc.disable()
    try:
        import_module(module)
    finally:
        gc.freeze()
        gc.enable()


def configure_jax() -> None:
    """Keep what XLA compiles in the user's cache folder. JAX's own variables take precedence."""
    import jax

    from nearhop.kernels.codegen.native import cache_folder

    settings = {
        "jax_compilation_cache_dir": str(cache_folder() / "xla"),
        "jax_persistent_cache_min_compile_time_secs": 0,
        "jax_persistent_cache_min_entry_size_bytes": -1,
    }
    for name, value in settings.items():
        if name.upper() not in os.environ:
            jax.config.update(name, value)
    # Or a call may start before the last has freed its working memory, and take as much again.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    # JAX compiles afresh when an entry cannot be read or written, so nothing needs mending.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")


def reset_peak_memory() -> None:
    """Give back what earlier runs of a sweep freed, and start Linux's high-water mark again."""
    gc.collect()
    if libc := _glibc():
        libc.malloc_trim(0)
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")


def peak_memory_mb() -> float | None:
    """The most resident memory since `reset_peak_memory`, in MiB. None outside Linux."""
    with suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text()):
            return int(found[1]) / 1024
    return None

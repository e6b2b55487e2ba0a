"""Give each worker of a parallel sweep NVIDIA GPUs of its own, before JAX starts."""

import os
import platform
import subprocess
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from nearhop.errors import NearhopError

# JAX keeps its devices until the process ends, and so the locks are held until then.
_locks: list[Any] = []


@cache
def take_gpus(wanted: int) -> str | None:
    """Hide all but the `wanted` least used GPUs, and return a line that says which they are.

    A GPU is used by as many workers as hold one of its numbered lock files. Nothing is done where
    there is no choice, as under a scheduler that has handed the job its own.
    """
    from nearhop.kernels.codegen.native import cache_folder

    visible = _visible()
    if visible:
        # JAX would take three quarters of the memory, which leaves no room for a second worker.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if len(visible) <= wanted:
        return None
    folder = cache_folder() / "gpus" / platform.node()
    places = ((gpu, place) for place in count() for gpu in visible)
    taken: dict[str, int] = {}
    try:
        while len(taken) < wanted:
            gpu, place = next(places)
            if gpu not in taken and _hold(folder / f"{gpu.replace('/', '-')}.{place}"):
                taken[gpu] = place
    except OSError as error:
        raise NearhopError(
            f"cannot reserve a GPU in {folder}: {error.strerror}; set NEARHOP_CACHE to a folder "
            "that you can write"
        ) from error
    os.environ["CUDA_VISIBLE_DEVICES"] = names = ",".join(taken)
    return f"on GPU {names}" + ", shared because none is free" * any(taken.values())


def _hold(path: Path) -> bool:
    lock = FileLock(path, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        return False
    _locks.append(lock)
    return True


def _visible() -> list[str]:
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if listed is None:
        query = ["nvidia-smi", "--query-gpu=index", "--format=csv,noheader"]
        try:
            listed = subprocess.run(query, capture_output=True, check=True, text=True).stdout
        except (OSError, subprocess.CalledProcessError):
            return []
        os.environ.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")  # the order of those indices
    return list(dict.fromkeys(listed.replace(",", " ").split()))

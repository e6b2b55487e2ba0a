"""The CUDA driver, through cuda-bindings. Nothing else in nearhop talks to it from Python."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax

from nearhop.errors import NearhopError
from nearhop.kernels.codegen import ptx

_API_VERSION = 12000  # the first with libraries


class Loaded(NamedTuple):
    """The addresses of `cuLaunchKernel` and `cuGetErrorName`, and a handle for each kernel."""

    launch: int
    error_name: int
    kernels: tuple[int, ...]


def cards() -> list[str]:
    """The name of each CUDA device that JAX has in this process."""
    try:
        return [device.device_kind for device in jax.local_devices(backend="cuda")]
    except RuntimeError:
        return []


def load(ir: str, entries: Sequence[str]) -> Loaded | None:
    """Hand a module to the driver. With no card, a program can be lowered and exported only.

    A library belongs to no context: the driver loads it on whichever card a launch's stream is.
    It is never unloaded, since XLA may run it until the process ends.
    """
    if not cards():
        return None
    try:
        from cuda.bindings import driver
    except ImportError:
        raise NearhopError(
            "generated GPU kernels need cuda-bindings; install nearhop[gpu], or use kernel='xla'"
        ) from None

    def call(name: str, *args: Any) -> Any:
        status, *results = getattr(driver, name)(*args)
        if status != driver.CUresult.CUDA_SUCCESS:
            raise NearhopError(
                f"the CUDA driver answered {name} with {status.name}; generated kernels need a "
                "driver for CUDA 12 or later and compute capability 7.5, or use kernel='xla'"
            )
        return results[0] if results else None

    call("cuInit", 0)
    library = call("cuLibraryLoadData", ptx.assembly(ir).encode() + b"\0", [], [], 0, [], [], 0)
    kernels = tuple(int(call("cuLibraryGetKernel", library, name.encode())) for name in entries)
    launch, error_name = (
        int(call("cuGetProcAddress", name, _API_VERSION, 0))
        for name in (b"cuLaunchKernel", b"cuGetErrorName")
    )
    return Loaded(launch, error_name, kernels)

"""A stand-in for the CUDA driver, which records launches and runs them on emulated lanes.

With it, the GPU back end serves JAX's CPU: the same plan, custom call, launcher and kernels.
"""

import ctypes
import itertools
import math
import platform
import threading
from contextlib import contextmanager
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_int64, c_uint, c_void_p
from dataclasses import dataclass, field
from functools import cache, partial
from typing import NamedTuple

import jax
import numpy as np
import pytest
from kernels import gpu_lanes

from nearhop.kernels import sweep
from nearhop.kernels.backends import cuda, ffi, launch
from nearhop.kernels.backends.cuda import Loaded
from nearhop.kernels.backends.gpu import Gpu
from nearhop.kernels.codegen import ptx
from nearhop.kernels.codegen.grid import ENTRIES

STREAM = 0x57EA
LAUNCH_FAILED = 719
# CUresult cuLaunchKernel(f, grid x y z, block x y z, sharedMemBytes, hStream, kernelParams, extra)
_LAUNCH = CFUNCTYPE(c_int, c_void_p, *[c_uint] * 7, c_void_p, c_void_p, c_void_p)
_ERROR_NAME = CFUNCTYPE(c_int, c_int, POINTER(c_char_p))
_XLA_FUNCTION = CFUNCTYPE(c_void_p, c_void_p)
_ITEM_BYTES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 8, 6: 1, 7: 2, 8: 4, 9: 8, 10: 2, 11: 4, 12: 8, 16: 2}
"""The size of each `XLA_FFI_DataType`."""
_NAMES = itertools.count()


class Launch(NamedTuple):
    kernel: str
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    shared_bytes: int
    stream: int
    extra: int | None
    rows: list[int]


def _word(address, offset=0, kind=c_int64):
    return kind.from_address(address + offset)


def _buffers(frame, group):
    """The address and the size in bytes of each operand ("args") or result ("rets")."""
    fields = ffi.OFFSETS[f"XLA_FFI_{group.title()}"]
    count, listed = (
        _word(frame, ffi.FRAME[group] + fields[name]).value for name in ("size", group)
    )
    for i in range(count):
        buffer = _word(listed, 8 * i).value
        data, rank, dims = (_word(buffer, offset).value for offset in (24, 32, 40))
        size = math.prod(_word(dims, 8 * axis).value for axis in range(rank))
        yield data, size * _ITEM_BYTES[_word(buffer, 16, c_int).value]


def _copy(address):
    """A copy of one of XLA's structures, which begin with their size."""
    return ctypes.create_string_buffer(ctypes.string_at(address, _word(address).value))


@_XLA_FUNCTION
def _get_stream(request):
    _word(request, ffi.OFFSETS["XLA_FFI_Stream_Get_Args"]["stream"]).value = STREAM


@dataclass(eq=False)
class Driver:
    """Attributes:
    answers: Statuses to give, in place of running the kernels of these names.
    has_stream: If False, the launcher asks XLA's CPU for a stream, and so gets an error.
    """

    launches: list[Launch] = field(default_factory=list)
    answers: dict[str, int] = field(default_factory=dict)
    has_stream: bool = True
    _targets: dict = field(default_factory=dict)
    _rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def target(self, ir):
        if ir not in self._targets:
            name, callbacks = f"nearhop_emulated_{next(_NAMES)}", self._callbacks(ir)
            ffi.register_handler(name, ctypes.cast(callbacks[0], c_void_p).value, "cpu")
            self._targets[ir] = name
            _KEPT.append(callbacks)
        return self._targets[ir]

    def _callbacks(self, ir):
        ptx.assembly(ir)  # whatever runs here must also compile for a card
        entries, _ = gpu_lanes.compiled(ir)
        names = {address: name for name, address in entries.items()}
        call = _CALL

        @_LAUNCH
        def launch_kernel(kernel, *rest):
            *sizes, shared, stream, parameters, extra = rest
            values = (c_void_p * (2 * len(call.readable))).from_address(parameters)
            rows = [_word(address).value for address in values[1::2]]
            grid, block = tuple(sizes[:3]), tuple(sizes[3:])
            self.launches.append(Launch(names[kernel], grid, block, shared, stream, extra, rows))
            if names[kernel] in self.answers:
                return self.answers[names[kernel]]
            limits = call.readable, call.writable
            fault = gpu_lanes.run(kernel, grid[0], block[0], parameters, *limits, self._rng)
            call.fault = fault and fault.encode()
            return LAUNCH_FAILED if fault else 0

        @_ERROR_NAME
        def error_name(status, name):
            known = {701: b"CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES", LAUNCH_FAILED: call.fault}
            call.name = name[0] = known.get(status)
            return 0 if status in known else 1

        addresses = (ctypes.cast(f, c_void_p).value for f in (launch_kernel, error_name))
        loaded = Loaded(*addresses, tuple(entries[name] for name in ENTRIES))
        launcher = _XLA_FUNCTION(launch.handler_for(loaded))

        @_XLA_FUNCTION
        def handler(frame):
            if _word(frame, ffi.FRAME["extension_start"]).value or not self.has_stream:
                return launcher(frame)
            operands, results = (list(_buffers(frame, g)) for g in ("args", "rets"))
            call.fault, call.readable = None, np.array([size for _, size in (*operands, *results)])
            call.writable = np.where(
                np.arange(len(call.readable)) < len(operands), 0, call.readable
            )
            for data, size in set(results) - set(operands):
                ctypes.memset(data, 0xFF, size)  # NaN, so that reading what nobody wrote shows
            own, api = _copy(frame), _copy(_word(frame, ffi.FRAME["api"]).value)
            c_void_p.from_buffer(own, ffi.FRAME["api"]).value = ctypes.addressof(api)
            stream_getter = c_void_p.from_buffer(api, ffi.API["XLA_FFI_Stream_Get"])
            stream_getter.value = ctypes.cast(_get_stream, c_void_p).value
            return launcher(ctypes.addressof(own))

        return handler, launch_kernel, error_name


_KEPT = []  # XLA may call these until the process ends
_CALL = threading.local()
_SETTINGS = jax.make_user_context()  # JAX keys its caches on this
_shared_driver = cache(Driver)


@contextmanager
def emulated(driver=None, **settings):
    """Run `kernel="jit"` on the emulator, with these fields of `Gpu`."""
    if platform.libc_ver()[0] != "glibc":
        pytest.skip("the emulator's fibres need glibc")
    driver = driver or _shared_driver()

    class Emulated(Gpu):
        def target(self, ir):
            return driver.target(ir)

    with (
        pytest.MonkeyPatch.context() as patch,
        jax.default_device(jax.devices("cpu")[0]),
        _SETTINGS((driver, *settings.items())),
    ):
        patch.setitem(sweep._GENERATORS, "cpu", Emulated(**settings))
        yield "jit"


@contextmanager
def on_card(**settings):
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sweep._GENERATORS, "cuda", Gpu(**settings))
        yield "jit"


def _card_or_emulator(**settings):
    return (on_card if cuda.cards() else emulated)(**settings)


BACKENDS = {
    "gpu_scheduler": partial(_card_or_emulator, assignment="scheduler"),
    # Short tasks and few warps, so that even a tiny graph has split rows and needs the counter.
    "gpu_counter": partial(_card_or_emulator, assignment="counter", steps=2, resident_blocks=1),
}

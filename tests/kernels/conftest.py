"""The back ends that the operator's suite runs on."""

from contextlib import contextmanager

import jax
import pytest
from kernels import gpu_emulator

from nearhop.kernels import layout
from nearhop.kernels.backends import ffi
from nearhop.kernels.codegen import native

AVX2 = native.Processor(native.host().triple, "haswell", "+avx,+avx2,+fma,+f16c")

# JAX keys its caches on this, so no back end is handed a program that was compiled for another.
_BACKEND = jax.make_user_context()


@contextmanager
def _named(kernel):
    yield kernel


@contextmanager
def _avx2():
    if not set(AVX2.features.split(",")) <= set(native.host().features.split(",")):
        pytest.skip("this processor cannot run AVX2 code")
    register = ffi.register

    def register_avx2(ir, processor, platform):
        assert processor == AVX2 and "<16 x " not in ir
        return register(ir, processor, platform)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(native, "host", lambda: AVX2)
        patch.setattr(ffi, "register", register_avx2)
        yield "jit"


BACKENDS = {"xla": lambda: _named("xla"), "jit": lambda: _named("jit"), "avx2": _avx2}
"""For each back end, a context that gives the value of `kernel` with which calls run on it."""
BACKENDS |= gpu_emulator.BACKENDS


@pytest.fixture(params=BACKENDS)
def backend(request):
    """The `kernel` argument for each back end in turn."""
    with BACKENDS[request.param]() as kernel, _BACKEND(request.param):
        yield kernel


@pytest.fixture
def small_tasks(monkeypatch):
    """Cut even a small graph into many tasks."""
    monkeypatch.setattr(layout, "_TASK_SIZE", 24)


@pytest.fixture(params=["jit", "avx2"])
def generated(request):
    """`backend`, for the CPU's generated code alone."""
    with BACKENDS[request.param]() as kernel, _BACKEND(request.param):
        yield kernel

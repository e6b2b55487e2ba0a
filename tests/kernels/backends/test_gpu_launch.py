"""What reaches the driver: modules, grids, parameters and the stream; and what comes back."""

import enum
import sys
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from kernels import dense
from kernels.gpu_emulator import STREAM, Driver, emulated
from kernels.graphs import graph
from kernels.test_operator import probe_program

import nearhop
from nearhop.errors import NearhopError, UnsupportedError
from nearhop.kernels.backends import cuda, ffi, gpu
from nearhop.kernels.backends.gpu import Gpu
from nearhop.kernels.codegen.grid import Kernels
from nearhop.kernels.layout import PADDING

XLA_ERRORS = jax.errors.JaxRuntimeError, ValueError


def aggregate(driver, **settings):
    """100 rows and 1,500 edges make 50 tasks, and a row of 64 numbers takes 16 threads."""
    with emulated(driver, **settings) as kernel:
        adj = nearhop.adjacency(*graph("hubs", 70, 100, 1500), (70, 100))
        return np.asarray(nearhop.aggregate(adj, np.ones((70, 64), np.float32), kernel=kernel))


@pytest.mark.parametrize(("assignment", "blocks"), [("scheduler", 7), ("counter", 2)])
def test_the_launches_of_one_sweep(assignment, blocks):
    aggregate(driver := Driver(), assignment=assignment, resident_blocks=2)
    grids = [("cut", 1), ("sweep", blocks), ("bundle", 7), ("merge", 7)]
    assert [(launch.kernel, *launch.grid) for launch in driver.launches] == [
        (*grid, 1, 1) for grid in grids
    ]
    for launch in driver.launches:
        assert launch[2:6] == ((128, 1, 1), 0, STREAM, None)
        assert launch.rows == [100, 101, *[1500 + PADDING] * 2, 1, 70, 100, 51, 50, 1]


def test_a_sweep_that_reduces_nothing_merges_nothing():
    with emulated(driver := Driver()) as kernel:
        adj = nearhop.adjacency(*graph("hubs", 70, 70, 1500), 70, kernel=kernel)
        nearhop.map_edges(adj, lambda a, b, _: a * b, np.ones(70), np.ones(70)).block_until_ready()
    assert [launch.kernel for launch in driver.launches] == ["cut", "sweep"]


@pytest.mark.parametrize(
    ("status", "said"), [(701, r"CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES \(701\)"), (4321, "unknown")]
)
def test_a_failed_launch_is_an_xla_error_and_the_last_launch(status, said):
    with pytest.raises(XLA_ERRORS, match=f"could not launch a nearhop kernel: {said}"):
        aggregate(driver := Driver(answers={"sweep": status}))
    assert [launch.kernel for launch in driver.launches] == ["cut", "sweep"]


def test_nothing_is_launched_without_a_stream():
    with pytest.raises(XLA_ERRORS, match=r"GPU|stream"):
        aggregate(driver := Driver(has_stream=False))
    assert not driver.launches


def test_neither_the_assignment_nor_the_order_of_warps_changes_a_bit():
    inputs = dense.probe_inputs(np.random.default_rng(0), 50, 50, 3000, 20)
    results = []
    for assignment, blocks in (("scheduler", 1), ("counter", 1), ("counter", 3)):
        with emulated(assignment=assignment, resident_blocks=blocks) as kernel:
            adj = nearhop.adjacency(*graph("hubs", 50, 50, 3000), 50)
            results.append(jax.tree.leaves(probe_program("softmax", kernel)(adj, *inputs)))
    for first, *others in zip(*results, strict=True):
        assert all(np.array_equal(first, other) for other in others)


@pytest.mark.parametrize(
    ("rows", "edges", "counted"),
    [(170_000, 2_300_000, False), (2_400_000, 9_000_000, True), (230_000, 114_000_000, True)],
)
def test_large_or_dense_graphs_take_the_counter_in_bounded_memory(rows, edges, counted):
    tasks, (_, blocks, *_) = Gpu().plan(Kernels("", 32, 1, 2048, 32768), rows, edges)
    assert tasks * (2048 + 32768) <= 2**27
    tasks, (_, blocks, *_) = Gpu().plan(Kernels("", 32, 1, 2048, 0), rows, edges)
    assert tasks > 50_000 and (blocks * 128 < tasks * 32) == counted


def test_more_arrays_than_a_kernel_takes_are_refused():
    adj, x = nearhop.adjacency([0], [1], 2), [np.ones(2, np.float32)] * 130
    traced = jax.jit(lambda x: nearhop.aggregate(adj, x, kernel="jit")).trace(x)
    with pytest.raises(UnsupportedError, match="more arrays than a GPU kernel takes"):
        traced.lower(lowering_platforms=("cuda",))


Status = enum.IntEnum("Status", {"CUDA_SUCCESS": 0, "CUDA_ERROR_INVALID_PTX": 218})


class Bindings:
    """Records the calls to `cuda.bindings.driver`, each of which answers (status, *results)."""

    CUresult, loads = Status, Status.CUDA_SUCCESS

    def __init__(self):
        self.calls = []

    def cuInit(self, flags):
        self.calls.append(("init", flags))
        return (Status.CUDA_SUCCESS,)

    def cuLibraryLoadData(self, code, jit, jit_values, jit_count, options, values, count):
        assert (jit_count, count) == (len(jit), len(options)) == (len(jit_values), len(values))
        self.calls.append(("load", code))
        return self.loads, "library"

    def cuLibraryGetKernel(self, library, name):
        assert library == "library" and b".entry %s(" % name in self.calls[1][1]
        return Status.CUDA_SUCCESS, {b"cut": 1, b"sweep": 2, b"bundle": 3, b"merge": 4}[name]

    def cuGetProcAddress(self, symbol, version, flags):
        assert (version, flags) == (12000, 0)
        return Status.CUDA_SUCCESS, {b"cuLaunchKernel": 8, b"cuGetErrorName": 9}[symbol], 0


@pytest.fixture
def bindings(monkeypatch):
    """A machine with two cards, as far as lowering can tell."""
    monkeypatch.setattr(cuda, "cards", lambda: ["A card"] * 2)
    monkeypatch.setitem(sys.modules, "cuda.bindings", SimpleNamespace(driver=Bindings()))
    gpu._register.cache_clear()
    yield sys.modules["cuda.bindings"].driver
    gpu._register.cache_clear()


def lower_for_cuda(nodes):
    adj, x = nearhop.adjacency([0], [1], nodes), np.ones((nodes, 12), np.float32)
    traced = jax.jit(lambda x: nearhop.aggregate(adj, x, kernel="jit")).trace(x)
    return traced.lower(lowering_platforms=("cuda",)).as_text()


def test_a_module_is_loaded_and_registered_once_for_all_graphs_and_cards(bindings, monkeypatch):
    registered = []
    monkeypatch.setattr(gpu.launch, "handler_for", lambda loaded: loaded)
    monkeypatch.setattr(ffi, "register_handler", lambda *args: registered.append(args))
    texts = lower_for_cuda(101), lower_for_cuda(102)
    ((name, loaded, platform),) = registered
    assert (loaded, platform) == ((8, 9, (1, 2, 3, 4)), "CUDA")
    assert all(f"@{name}(" in text for text in texts)
    start, (_, code) = bindings.calls
    assert start == ("init", 0) and code.index(0) == len(code) - 1


def test_a_module_that_the_driver_rejects_is_an_error(bindings):
    bindings.loads = Status.CUDA_ERROR_INVALID_PTX
    with pytest.raises(NearhopError, match="cuLibraryLoadData with CUDA_ERROR_INVALID_PTX"):
        lower_for_cuda(103)


def test_missing_bindings_are_an_error_that_names_the_extra(bindings, monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.bindings", None)
    with pytest.raises(NearhopError, match=r"install nearhop\[gpu\]"):
        lower_for_cuda(104)

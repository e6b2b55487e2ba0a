"""Generated CPU kernels touch nothing outside their buffers, whatever a layout holds.

XLA's buffers have slack around them, which hides a small overrun. So these tests call each kernel
themselves, with every buffer against memory that faults. A failure ends the process.
"""

import ctypes
import mmap
from dataclasses import replace
from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from kernels import dense
from kernels.dense import assert_close
from kernels.graphs import graph

import nearhop
from nearhop.kernels import sweep
from nearhop.kernels.backends import ffi
from nearhop.kernels.codegen import native

NODES, EDGES, GUARD = 11, 90, 2**20
ENDS = graph("hubs", NODES, NODES, EDGES)
HANDLER = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)
SAYS_NOTHING = HANDLER(lambda _: None)  # asked for its size, the thread pool stays at 1


def guarded(array, at_end):
    """A copy of `array` with no readable byte just after it, or just before it."""
    room = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * GUARD), np.uint8)
    for start in (0, GUARD + room):
        address = ctypes.c_void_p(memory.ctypes.data + start)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(GUARD), 0) == 0
    start = GUARD + at_end * (room - array.nbytes)
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def call(at_end, handler, results, input_output_aliases):
    """Stands in for `jax.ffi.ffi_call`."""
    alive = []

    def words(fields):
        alive.append(struct := np.zeros(64, np.uint64))
        struct[[offset // 8 for offset in fields]] = list(fields.values())
        return struct.ctypes.data

    def described(array):
        at = ffi.OFFSETS["XLA_FFI_Buffer"]
        return words({at["data"]: array.ctypes.data, at["dims"]: words({0: len(array)})})

    def run(*args):
        buffers = {
            "args": [guarded(np.asarray(array), at_end) for array in args],
            "rets": [guarded(np.full(s.shape, 77, s.dtype), at_end) for s in results],
        }
        for source, result in input_output_aliases.items():
            buffers["rets"][result] = buffers["args"][source]
        stub = ctypes.cast(SAYS_NOTHING, ctypes.c_void_p).value
        frame = {ffi.FRAME["api"]: words({ffi.API["XLA_FFI_ThreadPool_NumThreads"]: stub})}
        for group, arrays in buffers.items():
            offset = ffi.FRAME[group] + ffi.OFFSETS[f"XLA_FFI_{group.title()}"][group]
            frame[offset] = words({8 * i: described(array) for i, array in enumerate(arrays)})
        assert handler(words(frame)) is None
        return [jnp.asarray(array.copy()) for array in buffers["rets"]]

    return run


@cache
def load(ir, processor, platform):
    return HANDLER(native.load(native.object_code(ir, processor), "handler"))


@pytest.fixture
def between_guards(generated, small_tasks, monkeypatch):
    """Gives a function's results with guards before the buffers, and with guards after them."""
    monkeypatch.setattr(sweep, "_compiled", partial(sweep._on_platform, "cpu"))
    monkeypatch.setattr(ffi, "register", load)

    def run(function):
        for at_end in (False, True):
            monkeypatch.setattr(jax.ffi, "ffi_call", partial(call, at_end))
            yield function()

    yield lambda function: list(run(function))
    monkeypatch.undo()


def probe(adj, inputs, loops=None):
    def forward(x, y, w, a):
        message = dense.probe("softmax", a)
        return adj.propagate(message, x, y, w, "softmax", "jit", loops=loops, loop_edge=w[:NODES])

    *arrays, g = (jnp.asarray(array, np.float32) for array in inputs)
    out, pull_back = jax.vjp(forward, *arrays)
    return out, pull_back(g)


def test_the_tail_of_a_row(between_guards):
    adj = nearhop.adjacency(*ENDS, NODES, split="merge")
    rng = np.random.default_rng(0)
    x = [
        rng.integers(-9, 9, (NODES, width)).astype(dtype)
        for dtype, widths in [("f4", (1, 3, 7, 9, 15, 17)), (jnp.bfloat16, (1, 5)), ("i1", (3, 13))]
        for width in widths
    ]
    expected = [dense.reduce("max", ENDS[1], NODES, rows[ENDS[0]]) for rows in x]
    for got in between_guards(lambda: adj.propagate(lambda s, d, e: s, x, reduce="max")):
        assert_close(got, expected)


def test_gradients_and_layouts_full_of_garbage(between_guards):
    rng, adj = np.random.default_rng(0), nearhop.adjacency(*ENDS, NODES, split="merge")
    inputs = dense.probe_inputs(rng, NODES, NODES, EDGES, 5)
    for got in between_guards(partial(probe, adj, inputs)):
        assert_close(got, dense.probe_answer("softmax", *ENDS, *inputs))

    def spoil(share, array):
        extremes = [-1, len(array), NODES, EDGES, 2**31 - 1, -(2**31)]
        junk = rng.choice([*extremes * 9, *range(2 * EDGES)], array.shape)
        return np.where(rng.random(array.shape) < share, junk, array).astype(np.int32)

    for share in (0.1, 0.3, 1) * 2:
        by_receiver, by_sender = jax.tree.map(
            partial(spoil, share), (adj.by_receiver, adj.by_sender)
        )
        spoiled = replace(adj, by_receiver=by_receiver, by_sender=by_sender)
        between_guards(partial(probe, spoiled, inputs, "replace"))

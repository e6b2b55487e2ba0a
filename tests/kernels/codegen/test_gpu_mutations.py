"""The operator's suite notices when the GPU emitter is broken in each of these ways."""

import jax
import numpy as np
import pytest
from kernels import dense
from kernels.gpu_emulator import Driver, emulated
from kernels.graphs import graph
from kernels.test_operator import check_probe

import nearhop
from nearhop.kernels.codegen import grid, intrinsics
from nearhop.kernels.codegen.function import Int
from nearhop.kernels.codegen.loops import TileLoops
from nearhop.kernels.codegen.warp import Warp

shuffle, access = intrinsics.shuffle, Warp._access
WRONG = "Not equal to tolerance"
MUTATIONS = {
    "no shuffle": (Warp, "_move", lambda self, number, moves: number, WRONG),
    "a shuffle names the whole warp": (
        intrinsics,
        "shuffle",
        lambda _, *rest: shuffle(intrinsics.WHOLE_WARP, *rest),
        "shuffle",
    ),
    "a shuffle ignores its group": (
        intrinsics,
        "shuffle",
        lambda *args: shuffle(*args[:3], intrinsics.WARP),
        "shuffle",
    ),
    "no guard on loads": (Warp, "_at_most", lambda *_: "add i64 {0}, 0", "out of bounds"),
    "no guard on stores": (Warp, "_within", lambda _, i, n: i.equals(i), f"out of bounds|{WRONG}"),
    "no guard on indices": (Int, "at_most", lambda self, _: self, "out of bounds"),
    "every access is wide": (Warp, "_access", lambda *a: (*access(*a)[:2], 16), "misaligned"),
    "no bundles": (TileLoops, "bundle_pieces", lambda *_: None, WRONG),
    "no merge": (TileLoops, "merge_pieces", lambda *_: None, WRONG),
}


@pytest.fixture
def fresh_kernels():
    def forget():
        grid.body_for.cache_clear()
        grid.generate.cache_clear()

    forget()
    with emulated(Driver(), assignment="counter", steps=2, resident_blocks=1) as kernel:
        yield kernel
    forget()


def check(kernel):
    check_probe(kernel, "softmax", 6, 23, 200, ["hubs"])


def test_the_unbroken_emitter_passes(fresh_kernels):
    check(fresh_kernels)


@pytest.mark.parametrize("name", MUTATIONS)
def test_a_broken_emitter_fails(fresh_kernels, monkeypatch, name):
    *mutation, symptom = MUTATIONS[name]
    monkeypatch.setattr(*mutation)
    with pytest.raises((AssertionError, jax.errors.JaxRuntimeError, ValueError), match=symptom):
        check(fresh_kernels)


def test_no_layout_takes_a_kernel_out_of_bounds(fresh_kernels):
    rng, adj = np.random.default_rng(0), nearhop.adjacency(*graph("hubs", 20, 20, 150), 20)
    x, y, w, a, _ = dense.probe_inputs(rng, 20, 20, 150, 5)

    @jax.jit
    def gradient(adj):
        def total(*data):
            return nearhop.propagate(adj, dense.probe("max", a), *data, "max", fresh_kernels).sum()

        return jax.grad(total, (0, 1, 2))(x, y, w)

    def garbled(array, limit):
        return rng.integers(-limit, limit, array.shape, np.int32) if array.dtype == "i4" else array

    for limit in (30, 400, 2**31):
        jax.block_until_ready(gradient(jax.tree.map(lambda a, n=limit: garbled(a, n), adj)))

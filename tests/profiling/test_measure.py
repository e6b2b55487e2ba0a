"""The counts and the places of kernels, in small programs whose work is known."""

import os
import time
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import nearhop
from nearhop.kernels.backends.cpu_product import transposed_product
from nearhop.profiling import profile_step

EMITTERS = "xla_cpu_use_fusion_emitters"
ROWS, WIDTH, EDGES = 300, 16, 2000
RNG = np.random.default_rng(0)
X, SENDERS = RNG.random((ROWS, WIDTH), np.float32), RNG.integers(0, ROWS, EDGES, np.int32)
RECEIVERS = RNG.integers(0, ROWS, EDGES, np.int32)


def profiled(function, *args):
    # The suite's quicker compiler would turn a scatter into a loop, which no user's does.
    usual = {name: True for name in [EMITTERS] if name in os.environ["XLA_FLAGS"]}
    compiled = jax.jit(function, compiler_options=usual)
    return profile_step(partial(compiled, *jax.device_put(args)), seconds=0)


@pytest.mark.parametrize(
    ("function", "kind", "flops", "numbers"),
    [
        (lambda x, w, _: x @ w, "dense", 2 * X.size * 7, X.size + (WIDTH + ROWS) * 7),
        (lambda x, *_: jnp.tanh(x * x), "element_wise", 2 * X.size, 2 * X.size),
        (lambda x, *_: x.T, "rearrangement", 0, 2 * X.size),
        (lambda x, *_: x[:10], "rearrangement", 0, 2 * 10 * WIDTH),
        (lambda x, _, ids: x[ids], "topology", 0, EDGES * (2 * WIDTH + 1)),
    ],
)
def test_the_work_of_xlas_kernels(function, kind, flops, numbers):
    found = profiled(function, X, X[:WIDTH, :7], SENDERS)
    assert set(found.classes) == {kind, "host"}
    assert (found.classes[kind].flops, found.classes[kind].bytes) == (flops, 4 * numbers)


def test_a_networks_flops_are_those_that_xla_counts():
    def loss(w, x):
        return (jnp.maximum(x @ w, 0) @ w.T - x).var()

    args = RNG.random((WIDTH, 64), np.float32), X
    counted = jax.jit(jax.grad(loss)).lower(*args).cost_analysis()["flops"]
    found = profiled(jax.grad(loss), *args)
    assert sum(cost.flops for cost in found.stages.values()) == pytest.approx(counted, rel=0.03)


def test_a_loops_kernels_count_once_a_turn():
    found = profiled(lambda x, w: jax.lax.fori_loop(0, 5, lambda _, x: x @ w, x), X, X[:WIDTH])
    assert found.classes["dense"].flops == 5 * 2 * X.size * WIDTH


def test_programs_of_one_name_are_told_apart():
    square = jax.jit(lambda x: x.T @ x)
    found = profile_step(lambda: [square(X), square(X[:100])], seconds=0)
    assert found.classes["dense"].flops == 2 * (ROWS + 100) * WIDTH**2


def test_the_work_of_generated_kernels():
    def both(block, x, weights):
        return transposed_product(x, nearhop.aggregate(block, x, weights=weights, kernel="jit"))

    block = nearhop.adjacency(SENDERS, RECEIVERS, ROWS)
    found = profiled(both, block, X, np.ones(EDGES, np.float32))
    sweep, product = (
        next(k for k in found.kernels if k.kind == kind and k.name.startswith("ffi_call"))
        for kind in ("topology", "dense")
    )
    assert (sweep.stage, product.stage) == ("neighbour_aggregation", "feature_projection")
    assert (sweep.cost.flops, product.cost.flops) == (2 * EDGES * WIDTH, 2 * ROWS * WIDTH**2)
    # An edge reads a row, a weight and two indices; a receiver two indices, and writes a row.
    assert sweep.cost.bytes == 4 * (EDGES * (WIDTH + 3) + ROWS * (WIDTH + 2))
    assert (sweep.cost.bound, product.cost.bound) == ("memory", "compute")
    assert sweep.cost.memory_seconds == pytest.approx(sweep.cost.bytes / 50e9)


def test_aggregation_on_xla_is_placed_alike():
    block = nearhop.adjacency(SENDERS, RECEIVERS, ROWS)
    found = profiled(partial(nearhop.aggregate, kernel="xla"), block, X)
    assert set(found.stages) == {"neighbour_aggregation", "dispatch"}
    assert found.classes["topology"].flops == pytest.approx(EDGES * WIDTH, rel=0.05)


@pytest.mark.parametrize("stage", ["feature_projection", "semantic_aggregation", "transfer"])
def test_a_stage_made_slow_shows_in_its_place(stage):
    def pause(x):
        time.sleep(0.02)
        return x

    def network(x):
        with jax.named_scope("loss"), jax.named_scope(stage):
            x = jax.pure_callback(pause, jax.ShapeDtypeStruct(x.shape, x.dtype), jnp.sin(x))
        return jnp.cos(x)

    found = profiled(network, X)
    assert set(found.stages) == {stage, "node_update", "dispatch"}
    assert found.stages[stage].seconds >= 0.02


def test_the_hosts_work_counts_where_no_kernel_hides_it():
    def step():
        with jax.profiler.TraceAnnotation("subgraph_build"):
            time.sleep(0.02)
        return jnp.sin(X)

    assert profile_step(step, seconds=0).parts["subgraph_build", "host"].seconds >= 0.02


def test_the_backward_pass_stays_in_its_stage():
    def loss(w):
        with jax.named_scope("semantic_aggregation"):
            return jnp.tanh(X @ w).sum()

    found = profiled(jax.grad(loss), X[:WIDTH])
    assert found.parts["semantic_aggregation", "dense"].flops >= 2 * 2 * X.size * WIDTH
    assert "feature_projection" not in found.stages


def test_a_step_with_no_kernel_is_refused():
    with pytest.raises(nearhop.NearhopError, match="saw no kernel"):
        profile_step(lambda: None, seconds=0)

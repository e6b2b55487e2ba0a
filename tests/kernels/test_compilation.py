"""Calls that differ only in their arrays compile nothing."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from kernels.graphs import graph

import nearhop


@pytest.fixture
def compilations():
    seen = []

    def listen(event, *_, **__):
        if event.endswith("backend_compile_duration"):
            seen.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)


@pytest.mark.parametrize("kernel", ["xla", "jit"])
@pytest.mark.parametrize("transform", [lambda f: f, jax.jit], ids=["eager", "jitted"])
def test_a_second_graph_and_new_parameters(compilations, kernel, transform):
    @transform
    @jax.grad
    def gradient(a, x, adj):
        h = adj.propagate(lambda s, d, e: jax.nn.relu(s * a + d), x, x, reduce="max")
        return nearhop.aggregate(adj, h).sum()

    counts = []
    for seed, kind in enumerate(["uniform", "hubs"]):
        adj = nearhop.adjacency(*graph(kind, 37, 37, 9000), 37, kernel=kernel)
        x = np.random.default_rng(seed).standard_normal((37, 6), np.float32)
        gradient(jnp.asarray(x[0]), x, adj)
        counts.append(len(compilations))
    assert counts[0] == counts[1] > 0


def test_a_closed_over_value_is_read_at_each_call():
    adj, x, state = nearhop.adjacency([0], [1], 2), np.ones(2, np.float32), {}

    def message(s, d, e):
        return s * state["factor"]

    for kind in float, np.array, lambda n: jnp.array([n]), lambda n: jnp.array([n], float):
        for factor in (2, 3):
            state["factor"] = kind(factor)
            assert nearhop.propagate(adj, message, x)[1] == factor

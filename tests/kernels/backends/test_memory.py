"""No back end builds an edges x width array, forward or backward."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import nearhop

NODES, EDGES, WIDTH = 100, 500_000, 128


@pytest.mark.parametrize("kernel", ["xla", "jit"])
@pytest.mark.parametrize("reduce", ["max", "softmax"])
def test_working_memory(kernel, reduce):
    def loss(x, a, adj):
        def message(s, d, e):
            values = jnp.tanh(s + d) * a
            return (values.sum(), values) if reduce == "softmax" else values

        return adj.propagate(message, x, x, None, reduce, kernel).sum()

    ids = jax.ShapeDtypeStruct((EDGES,), np.int32)
    adj = jax.eval_shape(lambda *ends: nearhop.adjacency(*ends, NODES), ids, ids)
    x = np.zeros((NODES, WIDTH), np.float32)
    compiled = jax.jit(jax.grad(loss, (0, 1))).lower(x, x[0], adj).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < EDGES * WIDTH * 4 / 10

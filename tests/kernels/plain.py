"""The operator as a researcher would write it in JAX: gather, `vmap`, and a segment reduction."""

import jax
import jax.numpy as jnp
import numpy as np
from kernels.graphs import graph

import nearhop

NODES, EDGES = 12, 30
SENDERS, RECEIVERS = graph("uniform", NODES - 2, NODES - 2, EDGES)  # two nodes have no edge


def propagate(message, src=None, dst=None, edge=None, reduce="sum"):
    src, dst = (
        jax.tree.map(lambda rows, ids=ids: rows[ids], tree)
        for tree, ids in ((src, SENDERS), (dst, RECEIVERS))
    )
    messages = jax.vmap(message)(src, dst, edge)
    counts = np.bincount(RECEIVERS, minlength=NODES)
    if reduce == "softmax":
        logits, messages = messages
        p = jnp.exp(logits - jax.ops.segment_max(logits, RECEIVERS, NODES)[RECEIVERS])
        p /= jax.ops.segment_sum(p, RECEIVERS, NODES)[RECEIVERS]
        messages = jax.tree.map(lambda values: (p.T * values.T).T, messages)

    def reduced(values):
        segment = getattr(jax.ops, f"segment_{reduce if reduce in ('max', 'min') else 'sum'}")
        out = jnp.where(counts > 0, segment(values, RECEIVERS, NODES).T, 0)
        return (out / np.maximum(counts, 1) if reduce == "mean" else out).T

    return jax.tree.map(reduced, messages)


def on(kernel):
    """`nearhop.propagate` on the same graph, with the same arguments as `propagate`."""
    return nearhop.adjacency(SENDERS, RECEIVERS, NODES, kernel=kernel).propagate


def quick_jit(function):
    """These programs are tiny, so nearly all their time would go to optimising them."""
    return jax.jit(function, compiler_options={"xla_backend_optimization_level": 0})


def with_gradients(function, *args):
    """`function(*args)`, and the gradients of a fixed random projection of it."""

    def program(*args):
        out, pull_back = jax.vjp(function, *args)
        rng = np.random.default_rng(0)
        return out, pull_back(jax.tree.map(lambda a: rng.normal(size=a.shape).astype(a.dtype), out))

    return quick_jit(program)(*args)

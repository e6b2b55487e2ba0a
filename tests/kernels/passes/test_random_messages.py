"""Seeded random messages: every back end and choice of passes agrees with plain JAX."""

import os
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from kernels import plain
from kernels.dense import REDUCERS, assert_close

from nearhop.kernels import passes
from nearhop.kernels.message import trace_message
from nearhop.kernels.passes.fuse import fuse
from nearhop.kernels.reducers import reducer_named

ALL = passes.PASSES
CHOICES = {"all": ALL, "none": ()} | {
    f"no {left_out.__name__}": tuple(p for p in ALL if p is not left_out) for left_out in ALL
}
SEEDS = range(int(os.environ.get("NEARHOP_TEST_MESSAGES", 8)))
WIDTHS = (1, 3, 8, 20)

# Tame everywhere, so that rounding stays small however they are nested.
UNARY = [
    *(jnp.sin, jnp.cos, jnp.tanh, jnp.arctan, jnp.arcsinh, jnp.abs, jnp.negative, jnp.flip),
    *(jax.nn.relu, jax.nn.gelu, jax.nn.elu, jax.nn.sigmoid, jax.nn.softplus, jax.nn.softmax),
    jax.lax.erf,
    lambda x: jnp.exp(-(x**2)),
    lambda x: jnp.log1p(x * x),
    lambda x: x * jax.lax.rsqrt((x * x).mean() + 1),
    lambda x: jnp.clip(x, -0.7, 0.9),
    lambda x: jnp.cumsum(x) / len(x),
    lambda x: jnp.roll(x, 2),
    lambda x: x[np.arange(len(x)) * 2 % len(x)],
    lambda x: x.at[0].set(x.max()),
]
BINARY = [
    *(jnp.add, jnp.subtract, jnp.multiply, jnp.maximum, jnp.logaddexp),
    lambda a, b: a / (1 + b * b),
    lambda a, b: jnp.where(a > 0.1, b, 0.5 * a),
    lambda a, b: a * jnp.tanh(a @ b),
    lambda a, b: a * b.min(),
    lambda a, b: jnp.tanh(jnp.outer(a, b)).mean(0),
]


def expression(rng, width, depth, leaves, matrix):
    """A random vector of `width`, built from `leaves` and parts of `matrix`."""

    def inner(width=width, leaves=leaves):
        return expression(rng, width, depth - 1, leaves, matrix)

    def mapped(x):
        part = matrix[: len(x), :width]
        return x @ part if rng.random() < 0.7 else part.T @ x

    if not depth:
        return jnp.resize(rng.choice(leaves), width)
    forms = [
        lambda: rng.choice(UNARY)(inner()),
        lambda: rng.choice(UNARY)(inner(leaves=[rng.choice(leaves)])),
        lambda: rng.choice(BINARY)(inner(), inner()),
        lambda: rng.choice(BINARY)(inner(), inner()),
        lambda: mapped(inner(rng.choice(WIDTHS))),
        lambda: mapped(jnp.concatenate([inner(3), inner(8) - inner(8)])),
        lambda: inner(2 * width).reshape(2, width).sum(0) if width < 9 else inner(width + 1)[1:],
    ]
    return rng.choice(forms)()


def random_message(seed, reduce, matrix, bias):
    def message(src, dst, edge):
        rng = random.Random(seed)
        width, leaves = rng.choice(WIDTHS), [*src, dst, dst, edge, bias]

        def draw(width, depth, leaves=leaves):
            return expression(rng, width, depth, leaves, matrix)

        # Each wrapping is a pattern that some pass looks for.
        wrappings = [
            lambda x: x * draw(rng.choice([1, len(x)]), 1, [dst]),
            lambda x: x / (2 + jnp.sin(dst[0])),
            lambda x: x @ matrix[: len(x), : rng.choice(WIDTHS)],
            lambda x: x @ matrix[: len(x), :3] * edge[0] + bias[:3],
            lambda x: x + draw(len(x), 0, [dst]),
            lambda x: x * jnp.sin(src[0][0] * dst[0]) + x * jnp.sin(src[0][0] * dst[0]),
        ]
        values = {
            "deep": rng.choice(wrappings)(rng.choice(wrappings)(draw(width, 3))),
            "shallow": wrappings[seed % len(wrappings)](draw(width, 1)),
        }
        return (draw(1, 2)[0], values) if reduce == "softmax" else values

    return message


def case(seed):
    rng = np.random.default_rng(seed)
    nodes, edges = plain.NODES, plain.EDGES
    sizes = (nodes, 8), (nodes, 3), (nodes, 20), (edges, 3), (21, 21), (8,)
    x, z, y, w, matrix, bias = (rng.standard_normal(size, np.float32) for size in sizes)
    return ("sum", "mean", *REDUCERS)[seed % 7], ((x, z), y, w, matrix / 4, bias)


def loop_of(seed, chosen):
    """The operations that the chosen passes leave on the edges."""
    reduce, (*data, matrix, bias) = case(seed)
    message = random_message(seed, reduce, matrix, bias)
    flow = trace_message(message, *data, reducer_named(reduce)).flow
    for rewrite in chosen:
        flow = rewrite(flow)
    return [(node.op, node.shape) for node in fuse(flow).loop.nodes]


@pytest.mark.parametrize("seed", SEEDS)
def test_values_and_gradients(monkeypatch, seed):
    reduce, arrays = case(seed)

    def answer(run):
        def layer(src, dst, edge, matrix, bias):
            return run(random_message(seed, reduce, matrix, bias), src, dst, edge, reduce)

        return plain.with_gradients(layer, *arrays)

    expected = answer(plain.propagate)
    assert_close(answer(plain.on("xla")), expected, 1e-4)
    loops = []
    for chosen in CHOICES.values():
        if (loop := loop_of(seed, chosen)) not in loops:  # else the pass had nothing to do
            loops.append(loop)
            monkeypatch.setattr(passes, "PASSES", chosen)
            assert_close(answer(plain.on("jit")), expected, 1e-4)


def test_the_messages_exercise_every_pass():
    for name in set(CHOICES) - {"all"}:
        assert any(loop_of(s, CHOICES[name]) != loop_of(s, ALL) for s in SEEDS), name

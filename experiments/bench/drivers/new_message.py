"""How long nearhop takes over the first call of a message that no layer of its own has."""

from collections import Counter
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import nearhop
from bench.drivers.problem import HEADS, random_rows
from bench.measure import timed
from nearhop.kernels.backends import cpu
from nearhop.kernels.codegen import native

PHASES = (
    ("generate_seconds", cpu, "check"),
    ("generate_seconds", cpu, "generate"),
    ("compile_seconds", native, "object_code"),
    ("load_seconds", native, "load"),
)
NODES, EDGES, WIDTH = 100, 1000, 64  # A kernel depends on the width alone.


def _radial(scale: jax.Array, src: jax.Array, dst: jax.Array, _: None) -> jax.Array:
    offset = (src - dst) * scale
    return jnp.exp(-(offset**2).mean()) * jnp.tanh(offset)


def _attentive(scale: jax.Array, src: jax.Array, dst: jax.Array, _: None) -> tuple:
    logits = (jnp.tanh(src - dst) * scale).reshape(HEADS, -1).sum(-1)
    return logits, (src * jax.nn.sigmoid(dst)).reshape(HEADS, -1)


MESSAGES = {"sum": _radial, "softmax": _attentive}


def first_call(reduce: str) -> dict:
    spent: Counter[str] = Counter()

    def clocked(phase: str, function: Callable, *args: object) -> object:
        result, seconds = timed(function, *args)
        spent[phase] += seconds
        return result

    for phase, module, name in PHASES:
        setattr(module, name, partial(clocked, phase, getattr(module, name)))

    def loss(scale: jax.Array, x: jax.Array, adj: nearhop.Block) -> jax.Array:
        message = partial(MESSAGES[reduce], scale)
        return (nearhop.propagate(adj, message, x, x, reduce=reduce, kernel="jit") ** 2).sum()

    adj = nearhop.adjacency(*np.random.default_rng(0).integers(NODES, size=(2, EDGES)), NODES)
    scale, x = jnp.array(random_rows(WIDTH)), jnp.array(random_rows(NODES, WIDTH))
    x.sum().block_until_ready()  # XLA's first compilation also starts its compiler.
    both_ways = jax.jit(jax.value_and_grad(loss, (0, 1)))
    _, seconds = timed(lambda: jax.block_until_ready(both_ways(scale, x, adj)))
    return {**spent, "own_seconds": spent.total(), "first_seconds": seconds}

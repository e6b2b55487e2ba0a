"""Everyday `jax.numpy` in a message compiles, forward and backward, and means what it does in JAX.

Each function gets values that depend on both ends of the edge, so that it stays in the loop.
"""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax, nn
from jax.ad_checkpoint import checkpoint_name
from kernels import plain
from kernels.dense import assert_close

from nearhop.errors import UnsupportedError
from nearhop.kernels import sweep
from nearhop.kernels.codegen import tensors
from nearhop.kernels.moves import MOVES

WIDTH = 18


def each(module, names):
    return {name: lambda x, y, i, name=name: getattr(module, name)(x) for name in names.split()}


def pairs(module, names):
    return {name: lambda x, y, i, name=name: getattr(module, name)(x, y) for name in names.split()}


def heads(x):
    return x.reshape(3, 6)


@jax.custom_vjp
def reversed_gradient(x):
    return x


reversed_gradient.defvjp(lambda x: (x, None), lambda _, g: (-g,))

# Functions of two vectors and a whole number from 0 to 3. A group is compiled as one message.
GROUPS = {
    "activations": each(nn, "relu relu6 leaky_relu elu celu selu gelu silu sigmoid log_sigmoid")
    | each(nn, "softplus sparse_plus sparse_sigmoid soft_sign squareplus mish tanh identity")
    | each(nn, "hard_sigmoid hard_silu hard_tanh glu")
    | {
        "exact gelu": lambda x, y, i: nn.gelu(x, approximate=False),
        "log1mexp": lambda x, y, i: nn.log1mexp(abs(x) + 0.1),
    },
    "normalisation": each(nn, "softmax log_softmax standardize logsumexp")
    | each(jnp, "mean var std max min prod ptp")
    | {
        "masked softmax": lambda x, y, i: nn.softmax(x, where=y > -1),
        "softmax by head": lambda x, y, i: nn.softmax(heads(x), axis=0),
        "norm": lambda x, y, i: x / jnp.linalg.norm(x),
        "other norms": lambda x, y, i: sum(jnp.linalg.norm(x, p) for p in (1, 3, np.inf)),
        "average": lambda x, y, i: jnp.average(x, weights=abs(y)),
    },
    "mathematics": each(jnp, "exp exp2 expm1 sin cos sinh cosh arctan arcsinh cbrt sinc square")
    | pairs(jnp, "arctan2 hypot logaddexp logaddexp2 copysign")
    | {
        "logarithms": lambda x, y, i: jnp.log(abs(x)) + jnp.log2(abs(y)) + jnp.log10(x * x),
        "roots": lambda x, y, i: jnp.sqrt(abs(x)) + lax.rsqrt(abs(y) + 1) + jnp.log1p(abs(x)),
        "powers": lambda x, y, i: x**3 + (abs(y) + 1) ** -2 + abs(x) ** 1.5 + 2**y + y**i,
        "power": lambda x, y, i: (abs(x) + 1) ** jnp.tanh(y),
        "inverses": lambda x, y, i: jnp.arcsin(x / 20) + jnp.arccos(y / 20) + jnp.arctanh(x / 20),
        "arccosh, tan": lambda x, y, i: jnp.arccosh(abs(x) + 1.5) + jnp.tan(y / 10),
        "erf": lambda x, y, i: lax.erf(x) + jax.scipy.special.ndtr(y),
        "radial basis": lambda x, y, i: jnp.exp(-((x[0] - jnp.linspace(0, 1, 5)) ** 2)),
    },
    "choices": each(jnp, "sign floor ceil round trunc nan_to_num isfinite isnan argmax argmin")
    | pairs(jnp, "maximum minimum fmax heaviside isclose")
    | {
        "where": lambda x, y, i: jnp.where((x > y) & ~(x > 1) | (i == 2), x, 0.5 * y),
        "clip": lambda x, y, i: jnp.clip(x, -1, y) + lax.clamp(-0.5, y, 0.5),
        "select": lambda x, y, i: jnp.select([x > 1, y > 0], [x, y], 3),
        "any, all": lambda x, y, i: (x > 2).any() * x + (y > -2).all() + jnp.count_nonzero(x > 0),
        "remainders": lambda x, y, i: x % 0.7 + jnp.fmod(y, 0.3) + x // 0.6,
        "integers": lambda x, y, i: (x * 9).astype(int) // (i - 2) + (y * 9).astype(int) % (i + 1),
        "bits": lambda x, y, i: ((x * 9).astype(int) << i ^ i) >> 1,
        "one_hot": lambda x, y, i: nn.one_hot(heads(x).argmax(1), 6) * heads(y),
        "cond": lambda x, y, i: lax.cond(x[0] > 0, jnp.sin, lambda x: x * y, x),
        "switch": lambda x, y, i: lax.switch(i, [jnp.sin, jnp.negative, nn.relu], x),
        "stop_gradient": lambda x, y, i: x + lax.stop_gradient(jnp.round(x) - x),
        "custom_vjp": lambda x, y, i: reversed_gradient(x) * jax.checkpoint(jnp.sin)(y),
    },
    "products": pairs(jnp, "dot vdot outer")
    | {
        "matrix": lambda x, y, i: heads(x) @ heads(y).T @ y[:3],
        "einsum": lambda x, y, i: jnp.einsum("hd,hd->h", heads(x), heads(y)),
        "three factors": lambda x, y, i: jnp.einsum("hi,hj,j->jih", heads(x), heads(y), x[:6]),
        "cross": lambda x, y, i: jnp.cross(x[:3], y[:3]),
        "trace": lambda x, y, i: jnp.trace(jnp.outer(x[:4], y[:4])),
        "triangle": lambda x, y, i: jnp.tril(heads(x)) + jnp.eye(3, 6) * y[0],
    },
    "shapes": each(jnp, "cumsum cumprod diff flip")
    | {
        "running": lambda x, y, i: lax.cummax(x[:5], reverse=True) + lax.cumlogsumexp(y[:5]),
        "roll": lambda x, y, i: jnp.roll(x, 5) + jnp.roll(heads(y), -1, 1).ravel(),
        "slices": lambda x, y, i: x[::2] * y[::-2] + x[-1] + heads(x)[1, 2],
        "split": lambda x, y, i: jnp.subtract(*jnp.split(x, 2)) + sum(heads(y)).sum(),
        "join": lambda x, y, i: jnp.concatenate([x[:5], jnp.stack([y[:2], x[:2]], 1).ravel()]),
        "array": lambda x, y, i: jnp.array([x[0], 1.0, y[1]]) + jnp.append(x[:2], y[0]),
        "repeat": lambda x, y, i: jnp.repeat(x[:3], 2) + jnp.tile(y[:2], 3),
        "pad": lambda x, y, i: jnp.pad(x, (2, 1)) + jnp.pad(y, (0, 3), "reflect"),
        "transpose": lambda x, y, i: heads(x).T[None].swapaxes(0, 2).squeeze(),
        "vmap": lambda x, y, i: jax.vmap(lambda a, b: a @ b * a)(heads(x), heads(y)),
    },
    "constant indices": {
        "list": lambda x, y, i: x[np.array([17, 0, 0, -2])] + y[jnp.array([1, 2, 3, 5])],
        "inverse": lambda x, y, i: x[jnp.argsort(np.array([2, 0, 1]))],
        "mask": lambda x, y, i: x[np.arange(WIDTH) % 3 == 0],
        "two axes": lambda x, y, i: heads(x)[np.array([0, 2]), np.array([[1], [5]])],
        "columns": lambda x, y, i: heads(x)[:, jnp.arange(3) * 2],
        "fill": lambda x, y, i: jnp.take(x, jnp.array([1, 99]), fill_value=7),
        "diagonal": lambda x, y, i: jnp.diagonal(heads(x)) + jnp.diag(y[:3]),
        "set": lambda x, y, i: x.at[3].set(y[0]).at[5:9].set(1).at[np.array([0, 1])].set(y[:2]),
        "add": lambda x, y, i: x.at[np.array([2, 2, 99])].add(y[:3]).at[0].multiply(y[4]),
        "segments": lambda x, y, i: jax.ops.segment_sum(x, np.arange(WIDTH) % 4, 4),
    },
    "computed indices": {
        "row": lambda x, y, i: heads(x)[i] + heads(y)[i - 2],
        "element": lambda x, y, i: y[jnp.argmax(x)] + heads(x)[1, i.astype(np.uint8)],
        "window": lambda x, y, i: lax.dynamic_slice(x, (5 * i,), (4,)),
        "along": lambda x, y, i: jnp.take_along_axis(heads(y), heads(x).argmax(1)[:, None], 1),
        "fill": lambda x, y, i: jnp.take(heads(x), jnp.array([i, 0]), 0, fill_value=7),
        "update": lambda x, y, i: lax.dynamic_update_slice(x, y[:4], (5 * i,)),
        "add": lambda x, y, i: heads(x).at[i].add(y[:6]),
    },
}


def operands():
    rng = np.random.default_rng(0)
    src, dst = rng.standard_normal((2, plain.NODES, WIDTH), np.float32)
    return src, dst, rng.integers(4, size=plain.EDGES)


@pytest.mark.parametrize("group", GROUPS)
def test_generated_code_agrees_with_jax(group):
    src, dst, kinds = operands()
    # Each function has its own copy of the inputs, so that a wrong gradient names its cause.
    copies = [dict.fromkeys(GROUPS[group], rows) for rows in (src, dst)]

    def message(s, d, i):
        return {
            name: function(s[name] + d[name], s[name] * d[name], i).astype(np.float32)
            for name, function in GROUPS[group].items()
        }

    got, expected = (
        plain.with_gradients(lambda s, d, run=run: run(message, s, d, kinds), *copies)
        for run in (plain.on("jit"), plain.propagate)
    )
    assert_close(got, expected)


def test_indexing_in_bfloat16(backend):
    src, dst = (np.round(2 * rows) / 2 for rows in operands()[:2])

    def answer(run, dtype):
        def layer(*data):
            return run(lambda s, d, e: (s * d)[np.array([3, 3, 0])].at[1].set(s[5]), *data)

        return plain.with_gradients(layer, src.astype(dtype), dst.astype(dtype))

    assert_close(answer(plain.on(backend), jnp.bfloat16), answer(plain.propagate, "f4"), 2**-6)


def test_a_table_of_parameters_indexed_by_the_edge(backend):
    src, table, kinds = operands()

    def layer(run):
        return lambda src, table: run(lambda s, d, kind: s * table[kind], src, None, kinds)

    got, expected = (
        plain.with_gradients(layer(run), src, table) for run in (plain.on(backend), plain.propagate)
    )
    assert_close(got, expected)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x, i: jnp.sort(x), "'sort'"),
        (lambda x, i: lax.lgamma(x), "'lgamma'"),
        (lambda x, i: lax.fori_loop(0, 3, lambda _, x: x * x, x), "'scan'"),
        (lambda x, i: x.at[0].apply(jnp.sin), "'scatter'"),
        (lambda x, i: jnp.fft.fft(x).real, "complex64"),
        (lambda x, i: jnp.tanh(x @ np.ones((WIDTH, 999))), "'dot_general' takes 17982"),
        (lambda x, i: x * jnp.ones((999, WIDTH))[i], "chooses among 17982"),
    ],
)
def test_jit_names_what_it_cannot_compile(function, reason):
    with pytest.raises(UnsupportedError, match=f"{reason}.*kernel='auto'"):
        jax.jit(lambda *data: plain.on("jit")(lambda s, d, i: function(s * d, i), *data)).lower(
            *operands()
        )


def test_auto_falls_back_and_says_so_once():
    def layer(run):
        return lambda *data: run(lambda s, d, e: jnp.sort(s * d), *data)

    sweep._say_once.cache_clear()
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        got = plain.with_gradients(layer(plain.on("auto")), *operands()[:2])
        jax.jit(layer(plain.on("auto"))).lower(*operands()[:2])
    assert len(said) == 1 and "XLA" in str(said[0].message) and "'sort'" in str(said[0].message)
    assert_close(got, plain.with_gradients(layer(plain.propagate), *operands()[:2]))


def test_any_primitive_may_act_on_one_endpoint():
    src, dst, _ = operands()
    got = plain.on("jit")(lambda s, d, e: jnp.sort(s) * d, src, dst, reduce="max")
    assert_close(got, plain.propagate(lambda s, d, e: s * d, np.sort(src), dst, reduce="max"))


def test_every_move_has_a_rule():
    assert tensors._MOVES.keys() | tensors._JOINS.keys() == MOVES


@pytest.mark.parametrize("kernel", ["jit", "xla"])
def test_a_named_or_placed_row_is_the_row(kernel):
    def message(src, dst, edge):
        return checkpoint_name(src, "row") * jax.device_put(dst)

    got, expected = (
        plain.with_gradients(
            lambda *rows, run=run: run(message, *rows, None, "max"), *operands()[:2]
        )
        for run in (plain.on(kernel), plain.propagate)
    )
    assert_close(got, expected)

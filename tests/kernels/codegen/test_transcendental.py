"""The generated transcendental functions, in ulp, against wider arithmetic."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from scipy import special

import nearhop

# name: (the function, its reference, the most ulp allowed)
FUNCTIONS = {
    "exp": (lax.exp, np.exp, 2),
    "exp2": (lax.exp2, np.exp2, 2),
    "expm1": (lax.expm1, np.expm1, 3),
    "log": (lax.log, np.log, 2),
    "log1p": (lax.log1p, np.log1p, 2),
    "log2": (jnp.log2, np.log2, 3),
    "logistic": (lax.logistic, special.expit, 3),
    "sqrt": (lax.sqrt, np.sqrt, 1),
    "rsqrt": (lax.rsqrt, lambda x: 1 / np.sqrt(x), 2),
    "cbrt": (lax.cbrt, np.cbrt, 2),
    "sin": (lax.sin, np.sin, 2),
    "cos": (lax.cos, np.cos, 2),
    "tan": (lax.tan, np.tan, 4),
    "asin": (lax.asin, np.arcsin, 4),
    "acos": (lax.acos, np.arccos, 4),
    "atan": (lax.atan, np.arctan, 3),
    "sinh": (lax.sinh, np.sinh, 3),
    "cosh": (lax.cosh, np.cosh, 3),
    "tanh": (lax.tanh, np.tanh, 4),
    "asinh": (lax.asinh, np.arcsinh, 3),
    "acosh": (lax.acosh, np.arccosh, 3),
    "atanh": (lax.atanh, np.arctanh, 3),
    "erf": (lax.erf, lambda x: np.vectorize(math.erf)(x.astype(float)), 4),
    "erfc": (lax.erfc, lambda x: np.vectorize(math.erfc)(x.astype(float)), 8),
}
PAIRS = {
    "atan2": (lax.atan2, np.arctan2, 4),
    "pow": (lax.pow, np.power, 2),
    "rem": (lax.rem, np.fmod, 0),
}
SPECIAL = np.array([0, 0.5, 1, 2, 3, np.inf, np.nan])
SPECIAL = np.concatenate([SPECIAL, -SPECIAL])


def on_each_edge(function, operands, kernel):
    ids = np.zeros(len(operands[0]), int)
    adj = nearhop.adjacency(ids, ids, 1, kernel=kernel)
    return jax.jit(lambda adj, edge: adj.map_edges(lambda s, d, e: function(*e), edge=edge))(
        adj, operands
    )


def ulp(got, exact):
    """The error of each value. Below the normal numbers there is none: those count as 0."""
    got, rounded, info = np.asarray(got), exact.astype(got.dtype), np.finfo(got.dtype)
    same = (got == rounded) | (np.isnan(got) & np.isnan(rounded))
    same |= (abs(exact) < 2 * info.tiny) & (abs(got) < 2 * info.tiny)
    return np.where(same, 0, np.nan_to_num(abs(got - exact) / abs(np.spacing(rounded)), nan=np.inf))


def samples(rng, dtype):
    info = np.finfo(dtype)
    sizes = [
        2 ** rng.uniform(info.minexp, info.maxexp - 1, 4000),
        2 ** rng.uniform(-12, 10, 8000),
        rng.uniform(0, 4, 8000),
        1 + rng.uniform(-1, 1, 2000) ** 9,
        np.arange(1, 500) * np.pi / 2,
        np.log(info.max) + rng.uniform(-3, 1, 500),
    ]
    sizes = np.concatenate(sizes)
    return np.concatenate([sizes * rng.choice([-1, 1], len(sizes)), SPECIAL]).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@np.errstate(all="ignore")
def test_accuracy_and_special_values(generated, dtype):
    wide = np.float64 if dtype == np.float32 else np.longdouble
    if np.finfo(wide).nmant <= np.finfo(dtype).nmant:
        pytest.skip("this machine has nothing wider than float64 to compare with")
    rng = np.random.default_rng(0)
    x = samples(rng, dtype)
    y = rng.permutation(x)
    y[::3] = np.round(y[::3])
    x, y = (
        np.append(a, b).astype(dtype)
        for a, b in zip((x, y), np.meshgrid(SPECIAL, SPECIAL), strict=True)
    )

    def everything(x, y):
        pairs = {name: entry[0](x, y) for name, entry in PAIRS.items()}
        return pairs | {name: entry[0](x) for name, entry in FUNCTIONS.items()}

    with jax.enable_x64(dtype == np.float64):
        got = on_each_edge(everything, (x, y), generated)
    x, y = x.astype(wide), y.astype(wide)
    covered = dict.fromkeys(("sin", "cos", "tan"), (abs(x) < 1e9) | ~np.isfinite(x))
    covered["rem"] = ~(abs(x / y) > 2**53) | np.isinf(x) | (y == 0)
    failures = {}
    for name, (_, reference, allowed) in (FUNCTIONS | PAIRS).items():
        exact = reference(x, y) if name in PAIRS else reference(x)
        if name in ("pow", "exp2") and dtype == np.float64:
            allowed = allowed * (1 + np.nan_to_num(abs(np.log(abs(exact))), posinf=0))
        errors = np.where(covered.get(name, True), ulp(got[name], exact), 0)
        if (errors > allowed).any():
            worst = (errors - allowed).argmax()
            failures[name] = f"{errors[worst]:.1f} ulp at {x[worst]:.9g}, {y[worst]:.9g}"
    assert not failures, str(failures)

"""Dense products of node rows with a matrix."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core
from jax.interpreters import ad, batching, mlir

from nearhop.kernels.backends import cpu_product

generated_products = jax.make_user_context(True)
"""`with generated_products(False):` leaves every dense product to XLA."""
rounded_products = jax.make_user_context(False)
"""`with rounded_products(True):` rounds the operands of products, and of their derivatives, to
bfloat16. The sums and the results stay float32."""
PRECISIONS = ("float32", "bfloat16")

_TALL = 256
_WORTH_GENERATING = 2**25
"""Multiplications in a product, from which a run wins back the time to compile a kernel for it."""

product_p = core.Primitive("tall_product")
"""`a @ b` for a tall `a`, or if `transposed`, `a.T @ b`. Each is the other's derivative.

Its `way` is "xla", "generated" (on a CPU) or "rounded".
"""


def matmul(x: jax.Array, matrix: jax.Array) -> jax.Array:
    """`x @ matrix`. Left to their defaults, GPUs and TPUs would round float32 operands."""
    x, matrix = jnp.asarray(x), jnp.asarray(matrix)
    if (
        x.ndim == matrix.ndim == 2
        and x.shape[1] == len(matrix)
        and (len(x) >= _TALL or rounded_products.value)
        and x.dtype == matrix.dtype == np.float32
        and all(map(_is_plain, (x, matrix)))
    ):
        generated = generated_products.value and len(x) * matrix.size >= _WORTH_GENERATING
        way = "rounded" if rounded_products.value else "generated" if generated else "xla"
        return product_p.bind(x, matrix, transposed=False, way=way)
    # A vector is one edge's row, which a generated kernel holds in float32.
    rounded = rounded_products.value and x.ndim > 1 and x.dtype == matrix.dtype == np.float32
    return (_rounded_dot if rounded else _dot)(x, matrix)


def _is_plain(array: jax.Array) -> bool:
    """Whether its type says nothing of devices."""
    kind = jax.typeof(array)
    return not kind.manual_axis_type.varying and not any(kind.sharding.spec)


def _dot(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.matmul(a, b, precision=jax.lax.Precision.HIGHEST)


def _rounded_dot(a: jax.Array, b: jax.Array) -> jax.Array:
    # XLA may drop a conversion that it then has to undo, but never `reduce_precision`.
    a, b = (jax.lax.reduce_precision(m, 8, 7).astype(jnp.bfloat16) for m in (a, b))
    return jnp.matmul(a, b, preferred_element_type=np.float32)


def _on_xla(a: jax.Array, b: jax.Array, *, transposed: bool, way: str) -> jax.Array:
    dot = _rounded_dot if way == "rounded" else _dot
    if not transposed:
        return dot(a, b)
    # XLA is faster with the narrow operand on the left; the barrier keeps it there.
    if b.shape[1] < a.shape[1]:
        return jax.lax.optimization_barrier(dot(b.T, a)).T
    return dot(a.T, b)


def _on_cpu(a: jax.Array, b: jax.Array, *, transposed: bool, way: str) -> jax.Array:
    if way != "generated" or not (transposed or cpu_product.is_wide(b)):
        return _on_xla(a, b, transposed=transposed, way=way)
    return (cpu_product.transposed_product if transposed else cpu_product.product)(a, b)


def _lower_for_cpu(ctx: mlir.LoweringRuleContext, *operands: Any, **params: Any) -> Any:
    """Generated code cannot be exported, and XLA cannot divide it among devices."""
    module = ctx.module_context
    divided = getattr(module.axis_context, "num_devices", 1) > 1
    run = _on_xla if divided or module.lowering_parameters.for_export else _on_cpu
    return mlir.lower_fun(run, multiple_results=False)(ctx, *operands, **params)


@partial(jax.jit, static_argnames=("transposed", "way"))
def _compiled(a: jax.Array, b: jax.Array, **params: Any) -> jax.Array:
    return product_p.bind(a, b, **params)


def _eager(a: jax.Array, b: jax.Array, **params: Any) -> jax.Array:
    with jax.disable_jit(False):
        return _compiled(a, b, **params)


def _shape(a: Any, b: Any, *, transposed: bool, way: str) -> Any:
    return a.update(shape=(a.shape[transposed], b.shape[1]), weak_type=False)


def _by_left(g: jax.Array, _: Any, b: jax.Array, *, transposed: bool, way: str) -> jax.Array:
    left, right = (b, g) if transposed else (g, b)
    return product_p.bind(left, right.T, transposed=False, way=way)


def _by_right(g: jax.Array, a: jax.Array, _: Any, *, transposed: bool, way: str) -> jax.Array:
    return product_p.bind(a, g, transposed=not transposed, way=way)


def _batched(arrays: Any, axes: Any, **params: Any) -> tuple[jax.Array, int]:
    return jax.vmap(partial(_on_xla, **params), tuple(axes))(*arrays), 0


product_p.def_impl(_eager)
product_p.def_abstract_eval(_shape)
ad.defbilinear(product_p, _by_left, _by_right)
batching.primitive_batchers[product_p] = _batched
mlir.register_lowering(product_p, mlir.lower_fun(_on_xla, multiple_results=False))
mlir.register_lowering(product_p, _lower_for_cpu, platform="cpu")

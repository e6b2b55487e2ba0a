"""From a user's message function to its dataflow graph."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen
from flax.linen.module import _context as flax_context
from jax.extend import core

from nearhop.errors import NearhopError
from nearhop.graph.block import Message
from nearhop.kernels.dataflow import (
    EDGE,
    RECEIVER,
    SENDER,
    SHARED,
    Dataflow,
    Node,
    new_input,
    trace,
)
from nearhop.kernels.passes.nodes import reduced
from nearhop.kernels.reducers import Reducer, accumulator

_RANDOM = {"random_bits", "threefry2x32", "rng_bit_generator", "random_gamma"}


@dataclass(frozen=True)
class Traced:
    """A message's graph, the array behind each input, and the pytree and types of its results."""

    flow: Dataflow
    arrays: dict[Node, jax.Array]
    tree: Any
    dtypes: list[Any]


def trace_message(
    message: Message, src: Any, dst: Any, edge: Any, reducer: Reducer | None
) -> Traced:
    """Trace `message` on one edge's rows."""
    arrays: dict[Node, jax.Array] = {}

    def operand(scope: str, name: str, array: jax.Array) -> Node:
        if scope == SHARED:
            node = new_input(scope, array, f"{name}{sum(SHARED in n.scopes for n in arrays)}")
        else:
            node = new_input(scope, jax.ShapeDtypeStruct(array.shape[1:], array.dtype), name)
        arrays[node] = array
        return node

    def operands(scope: str, name: str, tree: Any) -> Any:
        return jax.tree.map_with_path(
            lambda path, a: operand(scope, name + jax.tree_util.keystr(path), jnp.asarray(a)), tree
        )

    def widened(*rows: Any) -> Any:
        with _flax_modules(outer):
            parts = _parts(jax.tree.map(jnp.asarray, message(*rows)), reducer)
        dtypes[:] = [value.dtype for value in jax.tree.leaves(parts[1])]
        return jax.tree.map(lambda value: _widen(value, reducer), parts)

    with core.take_current_trace() as outer:
        pass
    dtypes: list[Any] = []
    rows = (
        operands(SENDER, "src", src),
        operands(RECEIVER, "dst", dst),
        operands(EDGE, "edge", edge),
    )
    try:
        logits, values = trace(
            widened, *rows, capture=lambda a: operand(SHARED, "closed", a), keep_derivatives=True
        )
    except (jax.errors.ConcretizationTypeError, jax.errors.TracerArrayConversionError) as error:
        raise NearhopError(
            "a message is traced, so it cannot branch on an edge's values or hand them to NumPy; "
            "use jax.numpy, and jnp.where(condition, a, b) in place of `if`"
        ) from error
    leaves, tree = jax.tree.flatten(values)
    flow = Dataflow(tuple(arrays), tuple(reduced(reducer, leaf, *logits) for leaf in leaves))
    _refuse_shared_randomness(flow)
    if reducer:  # a mean of integers is a float, and their sum does not wrap at 8 bits
        dtypes = [
            dtype if jnp.issubdtype(dtype, jnp.floating) else leaf.dtype
            for dtype, leaf in zip(dtypes, leaves, strict=True)
        ]
    return Traced(flow, arrays, tree, dtypes)


def _parts(result: Any, reducer: Reducer | None) -> tuple[list[jax.Array], Any]:
    """A message as (its logits, if it has any; its values)."""
    logits = []
    if reducer and reducer.name == "softmax":
        if not (
            isinstance(result, tuple | list) and len(result) == 2 and hasattr(result[0], "shape")
        ):
            raise NearhopError("with reduce='softmax', the message must return (logits, values)")
        *logits, result = result
        for value in jax.tree.leaves(result):
            if value.shape[: logits[0].ndim] != logits[0].shape:
                raise NearhopError(
                    f"an edge's logits have shape {logits[0].shape} and its values {value.shape}; "
                    "return logits () with any values, or (heads,) with values (heads, width)"
                )
    if not jax.tree.leaves(result):
        raise NearhopError("the message returned no values; return an array or a pytree of arrays")
    return logits, result


def _widen(value: jax.Array, reducer: Reducer | None) -> jax.Array:
    if jnp.issubdtype(value.dtype, jnp.complexfloating):
        raise NearhopError("the message is complex; return its real and imaginary parts as a pair")
    if reducer and reducer.name in ("mean", "softmax"):
        return value.astype(jnp.promote_types(value.dtype, jnp.float32))
    if reducer or jnp.issubdtype(value.dtype, jnp.floating):
        return value if value.dtype.itemsize >= 4 else value.astype(accumulator(value.dtype))
    return value


@contextmanager
def _flax_modules(outer: Any) -> Iterator[None]:
    """Let a message call Flax modules under `init`, which creates their parameters.

    A parameter made while the message is traced would belong to that trace, and leak from it. So
    each module is first called on zeros in the `outer` trace, the one that called `propagate`.
    """
    busy = False

    def create_first(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        nonlocal busy
        if busy or context.module.scope is None or not context.module.is_initializing():
            return call(*args, **kwargs)
        busy = True
        try:
            with core.set_current_trace(outer):
                zero_args, zero_kwargs = jax.tree.map(
                    lambda a: jnp.zeros(a.shape, a.dtype) if _belongs(a, inner) else a,
                    (args, kwargs),
                )
                result = call(*zero_args, **zero_kwargs)
            return result if context.method_name == "setup" else call(*args, **kwargs)
        finally:
            busy = False

    with core.take_current_trace() as inner:
        pass
    with linen.intercept_methods(create_first):
        yield
    module = flax_context.module_stack[-1]
    if (
        module
        and module.scope
        and any(_belongs(v, inner) for v in jax.tree.leaves(module.variables))
    ):
        raise NearhopError(
            "a message cannot create or update a Flax variable; do that outside it and close over "
            "the value, as in `w = self.param(...)` and then `lambda src, dst, edge: src @ w`"
        )


def _belongs(value: Any, trace: Any) -> bool:
    return isinstance(value, jax.core.Tracer) and value._trace is trace


def _refuse_shared_randomness(flow: Dataflow) -> None:
    def draws(op: str, params: Any) -> bool:
        inner = (eqn for jaxpr in core.jaxprs_in_params(params) for eqn in jaxpr.eqns)
        return op in _RANDOM or any(draws(eqn.primitive.name, eqn.params) for eqn in inner)

    for node in flow.nodes:
        keys = [arg for arg in node.args if jnp.issubdtype(arg.dtype, jax.dtypes.prng_key)]
        if any(arg.scopes <= {SHARED} for arg in keys or [node]) and draws(node.op, node.params):
            raise NearhopError(
                "the message draws random numbers from one key (as flax.linen.Dropout does), so "
                "every edge would get the same ones; pass `edge=block.edge_ids`, and draw from "
                "`jax.random.fold_in(key, edge)`"
            )

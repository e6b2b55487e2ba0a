"""From a user's message function to its dataflow graph."""

from dataclasses import dataclass
from typing import Any

import flax.errors
import jax
import jax.numpy as jnp
from jax.extend import core

from nearhop.errors import NearhopError
from nearhop.graph.block import Message
from nearhop.graph.validation import is_traced
from nearhop.kernels.dataflow import (
    EDGE,
    RECEIVER,
    SENDER,
    SHARED,
    Dataflow,
    Node,
    constant,
    evaluate,
    new_input,
    substituted,
    trace,
)
from nearhop.kernels.flax_variables import MadeVariables
from nearhop.kernels.passes.nodes import reduced
from nearhop.kernels.reducers import Reducer, accumulator

_MAX_INDICES = 4096
_RANDOM = {"random_bits", "threefry2x32", "rng_bit_generator", "random_gamma"}
_NEEDS_VALUES = (
    jax.errors.ConcretizationTypeError,
    jax.errors.NonConcreteBooleanIndexError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
)
_CANNOT_UPDATE = (
    "a message sees one edge, so it cannot update a Flax variable (as BatchNorm and `sow` do); "
    "do that outside it, on the nodes or on the result of `map_edges`"
)
_DRAW_FOR_EACH_EDGE = "pass `edge=block.edge_ids`, and draw from `jax.random.fold_in(key, edge)`"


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

    def capture(array: Any) -> Node:
        # Lists of indices become part of the code, so that indexing with one only moves lanes.
        listed = array.ndim and array.size <= _MAX_INDICES
        if listed and jnp.issubdtype(array.dtype, jnp.signedinteger) and not is_traced(array):
            return constant(array, jax.typeof(array).dtype)
        return operand(SHARED, "closed", array)

    def widened(*rows: Any) -> Any:
        with variables.taken() as made:
            parts = _parts(jax.tree.map(jnp.asarray, _call(message, rows)), reducer)
        dtypes[:] = [value.dtype for value in jax.tree.leaves(parts[1])]
        return jax.tree.map(lambda value: _widen(value, reducer), parts), made

    def created(node: Node) -> jax.Array:
        if node.scopes - {SHARED}:
            raise NearhopError(_CANNOT_UPDATE)
        (value,) = evaluate([node], arrays)
        stored[node] = operand(SHARED, "closed", value)
        return value

    variables, dtypes, stored = MadeVariables(), list[Any](), dict[Node, Node]()
    rows = (
        operands(SENDER, "src", src),
        operands(RECEIVER, "dst", dst),
        operands(EDGE, "edge", edge),
    )
    parts, made = trace(widened, *rows, capture=capture, keep_derivatives=True)
    variables.put_back(jax.tree.map(created, made))
    logits, values = substituted(parts, stored) if stored else parts
    leaves, tree = jax.tree.flatten(values)
    flow = Dataflow(tuple(arrays), tuple(reduced(reducer, leaf, *logits) for leaf in leaves))
    _refuse_shared_randomness(flow)
    if reducer:  # a mean of integers is a float, and their sum does not wrap at 8 bits
        dtypes = [
            dtype if jnp.issubdtype(dtype, jnp.floating) else leaf.dtype
            for dtype, leaf in zip(dtypes, leaves, strict=True)
        ]
    return Traced(flow, arrays, tree, dtypes)


def _call(message: Message, rows: Any) -> Any:
    try:
        return message(*rows)
    except _NEEDS_VALUES as error:
        raise NearhopError(
            "a message is traced, so it cannot branch on an edge's values or hand them to NumPy; "
            "use jax.numpy arrays and functions, and jnp.where(condition, a, b) for `if` or a mask"
        ) from error
    except flax.errors.TraceContextError as error:  # from NNX, whose random streams are variables
        raise NearhopError(f"{_CANNOT_UPDATE}; for dropout, {_DRAW_FOR_EACH_EDGE}") from error
    except TypeError as error:
        if error.__traceback__ and error.__traceback__.tb_next:  # it came from inside the message
            raise
        raise NearhopError(f"{error}; give a function message(src, dst, edge)") from None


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


def _refuse_shared_randomness(flow: Dataflow) -> None:
    def draws(op: str, params: Any) -> bool:
        inner = (eqn for jaxpr in core.jaxprs_in_params(params) for eqn in jaxpr.eqns)
        return op in _RANDOM or any(draws(eqn.primitive.name, eqn.params) for eqn in inner)

    for node in flow.nodes:
        keys = [arg for arg in node.args if jnp.issubdtype(arg.dtype, jax.dtypes.prng_key)]
        if any(arg.scopes <= {SHARED} for arg in keys or [node]) and draws(node.op, node.params):
            raise NearhopError(
                "the message draws random numbers from one key (as flax.linen.Dropout does), so "
                f"every edge would get the same ones; {_DRAW_FOR_EACH_EDGE}"
            )

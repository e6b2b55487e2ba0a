"""Run once the part of a function that depends only on its constant arguments."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import core
from jax.sharding import Mesh

from nearhop.kernels import moves
from nearhop.pool.mesh import AXIS, on_each, spread

# Primitives that XLA folds into whatever reads their result. Hoisting one would only copy.
# A name marks a place in the work, and is hoisted with it.
VIEWS = moves.VIEWS - {"name"} | {"transpose"}
CHEAP = VIEWS | {
    *("broadcast_in_dim", "iota", "convert_element_type", "bitcast_convert_type", "select_n"),
    *("add", "add_any", "sub", "mul", "div", "rem", "neg", "abs", "sign", "max", "min", "clamp"),
    *("integer_pow", "pow", "square", "sqrt", "rsqrt", "exp", "log", "logistic", "tanh"),
    *("eq", "ne", "lt", "le", "gt", "ge", "is_finite", "and", "or", "xor", "not", "floor", "ceil"),
    *("shift_left", "shift_right_logical", "shift_right_arithmetic"),
    *("slice", "concatenate", "pad"),
}

SHARE_BYTES = 2**20
"""Hoisted arrays smaller than this are not worth comparing."""


@dataclass(frozen=True)
class Hoisted:
    """`rest(values, *varying)` equals `fn(constants, *varying)`.

    Attributes:
        values: The constants that `rest` reads, and the results of the hoisted part.
        rest: The remaining work, for arguments shaped like the examples. It is not jitted.
        jaxpr: The whole of `fn`, as it was traced.
        late: The equations of `rest`.
        again: The `values` for other constants of the same shapes, with nothing compiled anew.
    """

    values: list[jax.Array]
    rest: Callable[..., Any]
    jaxpr: core.Jaxpr
    late: list[core.JaxprEqn]
    again: Callable[[Any], list[jax.Array]]


def hoist(
    fn: Callable[..., Any],
    constants: Any,
    *examples: Any,
    share: Sequence[jax.Array] = (),
    mesh: Mesh | None = None,
) -> Hoisted:
    """Trace `fn(constants, *examples)` once, and run the equations that need only `constants`.

    Equations with effects stay behind, and so does cheap work whose result is larger than its
    inputs. A constant that `rest` reads as it is, is not copied. Only the examples' shapes and
    types matter. A large result that equals an array of `share` is replaced by that array.

    With a `mesh`, `constants` and `values` are pooled, `fn` sees one device's entry, and its result
    must be the same on every device.
    """
    if mesh is None:
        constants = entry = jax.device_put(constants)
    else:
        entry = jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape[1:], a.dtype), constants)
        examples = jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape, a.dtype), examples)
    axes = None if mesh is None else [(AXIS, mesh.size)]
    traced, result = jax.make_jaxpr(fn, axis_env=axes, return_shape=True)(entry, *examples)
    jaxpr, closed = traced.jaxpr, list(traced.consts)
    closed = jax.device_put(closed) if mesh is None else spread(mesh, lambda _: traced.consts)
    count = len(jax.tree.leaves(constants))
    inputs, varying = [*jaxpr.constvars, *jaxpr.invars[:count]], jaxpr.invars[count:]

    late, boundary = remaining(jaxpr, count)
    given = set(inputs)
    results = [var for var in boundary if var not in given]
    early, read = _needed([eqn for eqn in jaxpr.eqns if not _has_effects(eqn)], results, given)
    run_early = _as_function(jaxpr, read, early, results)
    run_early = jax.jit(run_early if mesh is None else on_each(run_early, mesh))

    def values(constants: Any, kept: Callable[..., Any] = list) -> list[jax.Array]:
        placed = jax.device_put(constants) if mesh is None else constants
        known = dict(zip(inputs, [*closed, *jax.tree.leaves(placed)], strict=True))
        if results:
            known |= zip(results, kept(run_early([known[var] for var in read])), strict=True)
        return [known[var] for var in boundary]

    run_late = _as_function(jaxpr, [*boundary, *varying], late, jaxpr.outvars)
    result_tree = jax.tree.structure(result)

    def rest(values: Sequence[jax.Array], *arguments: Any) -> Any:
        return jax.tree.unflatten(result_tree, run_late([*values, *jax.tree.leaves(arguments)]))

    whole_rest = rest if mesh is None else on_each(rest, mesh, pooled=False)
    first = values(constants, partial(_shared, others=share))
    return Hoisted(first, whole_rest, jaxpr, late, values)


def remaining(jaxpr: core.Jaxpr, constants: int) -> tuple[list[core.JaxprEqn], list[core.Var]]:
    """What is left to do if the first `constants` inputs never change, and the stored values."""
    stored = _worth_storing(jaxpr.eqns, [*jaxpr.constvars, *jaxpr.invars[:constants]])
    late, read = _needed(jaxpr.eqns, jaxpr.outvars, stored | set(jaxpr.invars[constants:]))
    return late, [var for var in read if var in stored]


def _has_effects(eqn: core.JaxprEqn) -> bool:
    """JAX marks a collective with an effect that names its axis, and does nothing."""
    return any(getattr(effect, "name", None) != AXIS for effect in eqn.effects)


def _variables(atoms: Iterable[Any]) -> list[core.Var]:
    return [atom for atom in atoms if not isinstance(atom, core.Literal)]


def _bytes(variables: Iterable[Any]) -> int:
    return sum(var.aval.size * var.aval.dtype.itemsize for var in variables)


def _is_cheap(eqn: core.JaxprEqn) -> bool:
    if eqn.primitive.name in moves.CALLS:
        return all(_is_cheap(e) for inner in core.jaxprs_in_params(eqn.params) for e in inner.eqns)
    return eqn.primitive.name in CHEAP


def _is_view(eqn: core.JaxprEqn) -> bool:
    if eqn.primitive.name in ("broadcast_in_dim", "slice"):
        return _bytes(eqn.outvars) == _bytes(eqn.invars)
    return eqn.primitive.name in VIEWS


def _worth_storing(eqns: Sequence[core.JaxprEqn], constants: Sequence[core.Var]) -> set[core.Var]:
    """The constants, and what follows from them alone and is better kept than recomputed."""
    # For each variable that does not vary: the stored ones from which it would be recomputed.
    sources = {var: {var} for var in constants}
    for eqn in eqns:
        operands = _variables(eqn.invars)
        if _has_effects(eqn) or not all(var in sources for var in operands):
            continue
        roots = set().union(*(sources[var] for var in operands))
        grows = _is_cheap(eqn) and _bytes(eqn.outvars) > _bytes(roots)
        sources |= {var: roots if grows or _is_view(eqn) else {var} for var in eqn.outvars}
    return {var for var, roots in sources.items() if var in roots}


def _needed(
    eqns: Sequence[core.JaxprEqn], results: Sequence[Any], given: set[core.Var]
) -> tuple[list[core.JaxprEqn], list[core.Var]]:
    """The equations that `results` and effects need, and which of `given` those read."""
    live = dict.fromkeys(_variables(results))  # ordered, so that every run compiles one program
    kept = []
    for eqn in reversed(eqns):
        if _has_effects(eqn) or any(var in live and var not in given for var in eqn.outvars):
            kept.append(eqn)
            live |= dict.fromkeys(_variables(eqn.invars))
    return kept[::-1], [var for var in live if var in given]


def _as_function(
    whole: core.Jaxpr, inputs: list[core.Var], eqns: list[core.JaxprEqn], results: Sequence[Any]
) -> Callable[..., list[Any]]:
    effects = {effect for eqn in eqns for effect in eqn.effects}
    part = core.Jaxpr([], inputs, results, eqns, effects, whole.debug_info.with_unknown_names())
    return lambda arrays: jax.core.eval_jaxpr(part, [], *arrays)


def _shared(arrays: Sequence[jax.Array], others: Sequence[jax.Array]) -> list[jax.Array]:
    """`arrays`, with each large one replaced by an equal one from `others` or from earlier on."""
    kept: list[jax.Array] = []
    for array in arrays:
        if array.nbytes >= SHARE_BYTES:
            alike = (a for a in (*others, *kept) if jax.typeof(a) == jax.typeof(array))
            array = next((a for a in alike if jnp.array_equal(a, array)), array)
        kept.append(array)
    return kept

"""Run one device's part of a pooled program without the others, to time it.

Each collective gives way to a copy of the device's own data in the right shape. So the work is that
of the real program, and the results are meaningless.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.ad_checkpoint import checkpoint_name
from jax.extend import core

from nearhop.errors import NearhopError
from nearhop.kernels.moves import CALLS
from nearhop.pool.mesh import AXIS

_COLLECTIVES = {"ppermute", "all_to_all", "reduce_scatter", "all_gather", "psum"}


class Alone:
    """`function`, which is written for `devices` devices along `AXIS`, for device 0 alone."""

    def __init__(self, function: Callable[..., Any], devices: int) -> None:
        self._trace = jax.make_jaxpr(function, axis_env=[(AXIS, devices)], return_shape=True)
        self._replaced: dict[str, core.JaxprEqn] = {}

    def __call__(self, *arguments: Any) -> Any:
        traced, result = self._trace(*arguments)
        leaves = self._run(traced, jax.tree.leaves(arguments))
        return jax.tree.unflatten(jax.tree.structure(result), leaves)

    def collectives(self, eqns: Iterable[core.JaxprEqn]) -> list[core.JaxprEqn]:
        """The collectives that were replaced, in these equations of a trace of this function."""
        names = dict.fromkeys(eqn.params["name"] for eqn in eqns if eqn.primitive.name == "name")
        return [self._replaced[name] for name in names if name in self._replaced]

    def _run(self, traced: Any, arguments: Sequence[Any]) -> list[Any]:
        jaxpr, consts = getattr(traced, "jaxpr", traced), getattr(traced, "consts", ())
        values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*consts, *arguments], strict=True))

        def read(atoms: Iterable[Any]) -> list[Any]:
            return [atom.val if isinstance(atom, core.Literal) else values[atom] for atom in atoms]

        for eqn in jaxpr.eqns:
            if _uses_axis(eqn):
                results = self._replace(eqn, read(eqn.invars))
            else:
                inputs = list({atom: 0 for atom in eqn.invars if isinstance(atom, core.Var)})
                debug = jaxpr.debug_info.with_unknown_names()
                single = core.Jaxpr([], inputs, eqn.outvars, [eqn], eqn.effects, debug)
                results = jax.core.eval_jaxpr(single, [], *read(inputs))
            values |= zip(eqn.outvars, results, strict=True)
        return read(jaxpr.outvars)

    def _replace(self, eqn: core.JaxprEqn, operands: list[Any]) -> list[Any]:
        kind = eqn.primitive.name
        if kind == "axis_index":
            return [jnp.int32(0)]
        if kind in CALLS:
            return self._run(eqn.params.get("jaxpr") or eqn.params["call_jaxpr"], operands)
        if kind not in _COLLECTIVES:
            raise NearhopError(
                f"the step's {kind} involves other devices, and cannot be projected; "
                "use a model and an optimiser with no loop or branch around an exchange"
            )
        self._replaced[name := f"collective {len(self._replaced)}"] = eqn
        # The barrier makes XLA fill the buffer, as it must for a real message.
        sent = map(jax.lax.optimization_barrier, operands)
        shapes = [var.aval.shape for var in eqn.outvars]  # type: ignore[attr-defined]
        return [checkpoint_name(copy, name) for copy in map(jnp.resize, sent, shapes)]


def _uses_axis(eqn: core.JaxprEqn) -> bool:
    inner = (each for jaxpr in core.jaxprs_in_params(eqn.params) for each in jaxpr.eqns)
    return eqn.primitive.name in (*_COLLECTIVES, "axis_index") or any(map(_uses_axis, inner))

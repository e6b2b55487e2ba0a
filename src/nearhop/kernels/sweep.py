"""The one JAX primitive, `sweep`. Its back end is chosen when it is lowered for a platform."""

import warnings
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import core
from jax.interpreters import ad, batching, mlir

from nearhop.errors import NearhopError, UnsupportedError
from nearhop.kernels.backends import cpu, cuda, gpu, verdict, xla
from nearhop.kernels.cost import sweep_cost
from nearhop.kernels.dataflow import SHARED
from nearhop.kernels.layout import Layout
from nearhop.kernels.spec import Sweep

KERNELS = ("auto", "xla", "jit")
_GENERATORS: dict[str, Any] = {"cpu": cpu, "cuda": gpu.Gpu()}

sweep_p = core.Primitive("sweep")
sweep_p.multiple_results = True


def check_kernel(kernel: str) -> None:
    if kernel not in KERNELS:
        raise NearhopError(f"kernel={kernel!r} is unknown; use one of {', '.join(KERNELS)}")


def run(
    sweep: Sweep,
    layout: Layout,
    loops: jax.Array,
    operands: Sequence[jax.Array],
    edges: int,
    kernel: str,
) -> list[jax.Array]:
    """Run `sweep`, whose docstring describes the arguments. Edge data has `edges` rows."""
    inputs = zip(sweep.flow.inputs, operands, strict=True)
    sizes = [len(layout.order), *(len(a) for node, a in inputs if SHARED not in node.scopes)]
    if 0 in sizes or (sweep.mapped and not edges):
        return [jnp.zeros(s.shape, s.dtype) for s in sweep.results(len(layout.order), edges)]
    with sweep_cost(sweep, layout, operands).scope():
        return sweep_p.bind(*layout, loops, *operands, sweep=sweep, edges=edges, kernel=kernel)


def choose_backend(sweep: Sweep, kernel: str, platform: str) -> tuple[str, str]:
    """The back end, "jit" or "xla", and why `auto` fell back, if it was the message's doing."""
    platform = "cuda" if platform == "gpu" else platform  # a device's word for it
    if kernel == "xla" or (kernel == "auto" and not _generates_by_default(platform)):
        return "xla", ""
    if platform not in _GENERATORS:
        raise UnsupportedError(f"there are no generated kernels for {platform}; use kernel='auto'")
    try:
        _GENERATORS[platform].check(sweep)
    except UnsupportedError as error:
        if kernel == "jit":
            raise UnsupportedError(f"{error}; rewrite the message, or use kernel='auto'") from None
        return "xla", str(error)
    return "jit", ""


def _generates_by_default(platform: str) -> bool:
    if platform == "cuda" and (cards := set(cuda.cards())):
        return all(map(verdict.prefers_generated, cards))
    return platform == "cpu"


def sweeps_in(jaxpr: Any) -> Iterator[tuple[Sweep, str]]:
    """Each sweep of a traced program, and the kernel that it asks for."""
    for eqn in getattr(jaxpr, "jaxpr", jaxpr).eqns:
        if eqn.primitive is sweep_p:
            yield eqn.params["sweep"], eqn.params["kernel"]
        for inner in core.jaxprs_in_params(eqn.params):
            yield from sweeps_in(inner)


def backends_used(jaxpr: Any, platform: str) -> set[str]:
    """The back ends on which the sweeps of a traced program will run."""
    return {choose_backend(sweep, kernel, platform)[0] for sweep, kernel in sweeps_in(jaxpr)}


@cache
def _say_once(reason: str) -> None:
    warnings.warn(f"nearhop runs this message on XLA, which is slower: {reason}", stacklevel=1)


def _on_platform(
    platform: str, *arrays: jax.Array, sweep: Sweep, edges: int, kernel: str
) -> list[jax.Array]:
    layout, (loops, *operands) = Layout(*arrays[:5]), arrays[5:]
    backend, reason = choose_backend(sweep, kernel, platform)
    if reason:
        _say_once(reason)
    if backend == "jit":
        return _GENERATORS[platform].run(sweep, layout, loops, operands, edges)
    return xla.run(sweep, layout, loops, operands, edges, platform)


def _shapes(order: Any, *_: Any, sweep: Sweep, edges: int, kernel: str) -> list[Any]:
    return [jax.core.ShapedArray(s.shape, s.dtype) for s in sweep.results(order.shape[0], edges)]


@partial(jax.jit, static_argnames=("sweep", "edges", "kernel"))
def _compiled(*arrays: jax.Array, **params: Any) -> list[jax.Array]:
    return sweep_p.bind(*arrays, **params)


def _eager(*arrays: jax.Array, **params: Any) -> list[jax.Array]:
    with jax.disable_jit(False):
        return _compiled(*arrays, **params)


def _one_at_a_time(arrays: Sequence[jax.Array], axes: Sequence[Any], **params: Any) -> Any:
    def one(items: dict[int, jax.Array]) -> list[jax.Array]:
        return sweep_p.bind(*(items.get(i, array) for i, array in enumerate(arrays)), **params)

    batched = {
        i: jnp.moveaxis(arrays[i], axis, 0) for i, axis in enumerate(axes) if axis is not None
    }
    results = jax.lax.map(one, batched)
    return results, [0] * len(results)


def _no_second_derivative(*_: Any, **__: Any) -> None:
    raise NearhopError(
        "propagate has first derivatives only; stop the outer one with jax.lax.stop_gradient"
    )


sweep_p.def_impl(_eager)
sweep_p.def_abstract_eval(_shapes)
batching.primitive_batchers[sweep_p] = _one_at_a_time
ad.primitive_jvps[sweep_p] = _no_second_derivative
for _platform in ("cpu", "cuda", "tpu", None):
    mlir.register_lowering(
        sweep_p,
        mlir.lower_fun(partial(_on_platform, _platform or "this platform")),
        platform=_platform,
    )

"""Treat bfloat16 and float16 as ways to store numbers: compute in float32."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core

from nearhop.kernels.dataflow import Dataflow, Node, trace

_NARROW = (np.dtype(jnp.bfloat16), np.dtype(np.float16))
_SCATTERS: dict[str, Any] = {"scatter-add": lax.scatter_add, "scatter-mul": lax.scatter_mul}


def widen(flow: Dataflow) -> Dataflow:
    """Retype every narrow float, unless `flow` has loops or bit casts, whose types are fixed."""
    if any(map(_has_fixed_types, flow.nodes)):
        return flow
    new: dict[Node, Node] = {}
    for node in flow.nodes:
        params = {name: _wide(value) for name, value in node.params.items()}
        args = tuple(new[arg] for arg in node.args)
        new[node] = replace(node, dtype=_wide(node.dtype), args=args, params=params)
        if node.op in _SCATTERS:  # it carries its operation as a jaxpr, which has the old type
            names = "dimension_numbers", "indices_are_sorted", "unique_indices", "mode"
            new[node] = trace(partial(_SCATTERS[node.op], **{n: params[n] for n in names}), *args)
    return Dataflow(
        tuple(map(new.__getitem__, flow.inputs)), tuple(map(new.__getitem__, flow.outputs))
    )


def _has_fixed_types(node: Node) -> bool:
    nested = node.op not in _SCATTERS and any(core.jaxprs_in_params(dict(node.params)))
    return nested or node.op == "bitcast_convert_type"


def _wide(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.dtype in _NARROW:
        return value.astype(np.float32)
    return np.dtype(np.float32) if isinstance(value, np.dtype) and value in _NARROW else value

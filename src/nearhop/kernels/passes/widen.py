"""Treat bfloat16 and float16 as ways to store numbers: compute in float32."""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.extend import core

from nearhop.kernels.dataflow import Dataflow, Node

_NARROW = (np.dtype(jnp.bfloat16), np.dtype(np.float16))


def widen(flow: Dataflow) -> Dataflow:
    """Retype every narrow float, unless `flow` has loops or bit casts, whose types are fixed."""
    if any(
        node.op == "bitcast_convert_type" or any(core.jaxprs_in_params(dict(node.params)))
        for node in flow.nodes
    ):
        return flow
    new: dict[Node, Node] = {}
    for node in flow.nodes:
        params = {name: _wide(value) for name, value in node.params.items()}
        args = tuple(new[arg] for arg in node.args)
        new[node] = replace(node, dtype=_wide(node.dtype), args=args, params=params)
    return Dataflow(
        tuple(map(new.__getitem__, flow.inputs)), tuple(map(new.__getitem__, flow.outputs))
    )


def _wide(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.dtype in _NARROW:
        return value.astype(np.float32)
    return np.dtype(np.float32) if isinstance(value, np.dtype) and value in _NARROW else value

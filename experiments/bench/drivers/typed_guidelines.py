"""RGCN's and HAN's inference with a kernel call for each relation or metapath.

Every version has the weights of nearhop's model, and is checked to give its outputs.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import jax
import numpy as np
from scipy import sparse

import nearhop
from bench.drivers.typed_jax import mix_metapaths
from bench.drivers.typed_nearhop import Built, build, check_outputs
from bench.drivers.typed_problem import HAN_HEADS, RGCN_LAYERS
from bench.measure import Work, time_steps
from nearhop.kernels.dense import matmul

# Whether each type is projected once, and whether the linear maps are in nearhop's order.
VERSIONS = {"none": (False, False), "once": (True, False), "reordered": (True, True)}
_ENDS = "src", "dst"


def _features(built: Built, name: str) -> Any:
    """Sparse or dense, as nearhop keeps them."""
    if name in built.source.nodes.dense:
        return built.source.nodes.dense[name][1]
    if name not in built.graph.x:
        return None
    x = sparse.csr_array(built.graph.x[name], dtype=np.float32).tocoo()
    return nearhop.adjacency(x.col, x.row, x.shape[::-1]), x.data


def _project(x: Any, matrix: jax.Array, bias: jax.Array) -> jax.Array:
    if isinstance(x, tuple):
        return nearhop.aggregate(x[0], matrix, weights=x[1]) + bias
    return (matrix if x is None else matmul(x, matrix)) + bias


def _rgcn(built: Built, params: dict, blocks: list, project: Callable, reorder: bool) -> jax.Array:
    """Reordered, a relation's matrix is applied after the mean, and otherwise before it."""
    graph, rows = built.graph, project
    for i in range(RGCN_LAYERS):
        conv, types = params[f"conv_{i}"], graph.counts if i < RGCN_LAYERS - 1 else [graph.target]
        out = {name: matmul(rows(name, 0), conv["root"]["kernel"]) + conv["bias"] for name in types}
        for r, (start, end, *_) in enumerate(graph.relations.values()):
            if end in out:
                h, matrix = rows(start, r + 1), conv["kernel"][r]
                mean = partial(nearhop.aggregate, blocks[r], reduce="mean")
                out[end] += matmul(mean(h), matrix) if reorder else mean(matmul(h, matrix))
        rows = partial(lambda out, name, _: jax.nn.relu(out[name]), out)
    return out[graph.target]


def _han(built: Built, params: dict, blocks: list, project: Callable, reorder: bool) -> jax.Array:
    """Reordered, an attention vector is applied to each node, and otherwise on each edge."""
    conv, z = params["conv_0"], []

    def message(a_src: jax.Array, a_dst: jax.Array, src: Any, dst: Any, _: None) -> tuple:
        logits = src[0] + dst if reorder else (src[1] * a_src + dst * a_dst).sum(-1)
        return jax.nn.leaky_relu(logits, 0.2), src[1]

    for m, block in enumerate(blocks):
        h = project(built.graph.target, m)
        h, vectors = h.reshape(len(h), HAN_HEADS, -1), [conv[f"attention_{e}"][m] for e in _ENDS]
        src, dst = ((h * vector).sum(-1) for vector in vectors) if reorder else (None, h)
        z.append(
            nearhop.propagate(block, partial(message, *vectors), (src, h), dst, None, "softmax")
        )
    output = params["output"]
    return matmul(mix_metapaths(conv, z, matmul), output["kernel"]) + output["bias"]


def gains(pace: dict, **case: Any) -> dict:
    """The seconds of each of `VERSIONS` and of nearhop's model, and each one's gain on the last."""
    built = build(**case)
    graph, params = built.graph, built.variables["params"]
    if case["model"] == "rgcn":
        forward, ends = _rgcn, graph.relations.values()
    else:
        ends = [(graph.target, graph.target, b.senders, b.receivers) for b in built.source.built]
        forward = _han
    blocks = [nearhop.adjacency(*e[2:], (graph.counts[e[0]], graph.counts[e[1]])) for e in ends]
    features = {name: _features(built, name) for name in built.source.nodes.first}
    # Each use has its weights in arguments of its own, or XLA would merge the repeated projections.
    copies = [{name: built.projection(params, name) for name in features}] * (len(blocks) + 1)
    inputs = jax.device_put((params, blocks, features, copies))

    @partial(jax.jit, static_argnums=(0, 1))
    def run(once: bool, reorder: bool, params: dict, blocks: list, x: dict, copies: list) -> Any:
        rows = [{name: _project(x[name], *copy[name]) for name in x} for copy in copies]
        return forward(built, params, blocks, lambda t, use: rows[0 if once else use][t], reorder)

    works = {
        name: Work(lambda flags=flags: run(*flags, *inputs).block_until_ready())
        for name, flags in VERSIONS.items()
    } | {"stacked": built.inference()}
    expected, seconds = works["stacked"].step(), {}
    for name, work in works.items():
        check_outputs(name, work.step(), expected)
        seconds[name] = time_steps(work, **pace)["seconds"]
    return seconds | {f"{new} gain": seconds[old] / seconds[new] for old, new in pairwise(seconds)}

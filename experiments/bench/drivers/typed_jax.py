"""MAGNN in plain JAX: gathers and segment operations on nearhop's instances, with its weights."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from scipy import sparse

from bench.drivers.problem import DROPOUT, LEARNING_RATE
from bench.drivers.typed_nearhop import Built, build, check_outputs
from bench.drivers.typed_problem import HAN_HEADS
from bench.drivers.with_jax import PlainBlock
from bench.measure import Work

SPARSE = 0.02
"""Up to this share of non-zeros, a segment sum over the entries is faster than a dense product."""


def _features(x: Any) -> Any:
    if x is None:
        return None
    x = sparse.csr_array(x, dtype=np.float32).tocoo()
    return (x.row, x.col, x.data) if x.nnz <= SPARSE * np.prod(x.shape) else x.toarray()


def _project(x: Any, count: int, matrix: jax.Array, bias: jax.Array) -> jax.Array:
    if isinstance(x, tuple):
        rows, columns, values = x
        products = values[:, None] * matrix[columns]
        return jax.ops.segment_sum(products, rows, count, indices_are_sorted=True) + bias
    return (matrix if x is None else x @ matrix) + bias


def mix_metapaths(params: dict, z: list[jax.Array], dot: Callable = jnp.matmul) -> jax.Array:
    """The attention among the metapaths' results, with the parameters of nearhop's layer."""
    rows, key = jax.nn.relu(jnp.concatenate(z)).reshape(len(z) * len(z[0]), -1), params["key"]
    scores = dot(jnp.tanh(dot(rows, key["kernel"]) + key["bias"]), params["query"])
    weights = jax.nn.softmax(scores.reshape(1, len(z), -1).mean(2))
    return dot(weights, rows.reshape(len(z), -1)).reshape(len(z[0]), -1)


def _forward(built: Built, params: dict, inputs: tuple, keep: Any = 1) -> jax.Array:
    (features, instances), graph, paths = inputs, built.graph, built.source.paths
    conv, targets = params["conv_0"], graph.counts[graph.target]
    rows = {
        name: _project(x, graph.counts[name], *built.projection(params, name))
        for name, x in features.items()
    }
    relations = list(dict.fromkeys(name for path in paths for name in path.relations))
    own, z = rows[graph.target].reshape(targets, HAN_HEADS, -1), []
    for m, (path, nodes) in enumerate(zip(paths, instances, strict=True)):
        # The rotations are applied to the nodes before the gather, which is the faster order.
        angle, encoded = jnp.zeros_like(conv["angles"][0]), rows[graph.target][nodes[-1]]
        for k in reversed(range(len(path.relations))):
            angle += conv["angles"][relations.index(path.relations[k])]
            real, imaginary = jnp.split(rows[path.types[k]], 2, 1)
            c, s = jnp.cos(angle), jnp.sin(angle)
            encoded += jnp.hstack([real * c - imaginary * s, real * s + imaginary * c])[nodes[k]]
        encoded = encoded.reshape(len(encoded), HAN_HEADS, -1) / len(path.types)
        terms = (encoded * conv["attention_src"][m]).sum(-1), encoded
        z.append(
            PlainBlock(nodes[-1], nodes[-1], targets).propagate(
                lambda _, dst, edge: (jax.nn.leaky_relu(edge[0] + dst, 0.2), edge[1]),
                dst=(own * conv["attention_dst"][m]).sum(-1),
                edge=terms,
                reduce="softmax",
            )
        )
    return (mix_metapaths(conv, z) * keep) @ params["output"]["kernel"] + params["output"]["bias"]


def magnn(train: bool, **case: Any) -> Work:
    built = build(**case)
    graph, params = built.graph, built.variables["params"]
    features = {name: _features(graph.x.get(name)) for name in built.source.nodes.first}
    instances = [[*b.stems[b.senders].T, b.receivers] for b in built.source.built]
    inputs = jax.device_put((features, instances))
    infer = jax.jit(lambda params, inputs: _forward(built, params, inputs))
    check_outputs("plain JAX", infer(params, inputs), built.inference().step())
    if not train:
        return Work(lambda: infer(params, inputs).block_until_ready())

    rows, optimizer = np.flatnonzero(graph.train_mask), optax.adam(LEARNING_RATE)
    single = optax.softmax_cross_entropy_with_integer_labels
    criterion = single if graph.y.ndim == 1 else optax.sigmoid_binary_cross_entropy

    def loss(params: dict, inputs: tuple, key: jax.Array) -> jax.Array:
        keep = jax.random.bernoulli(key, 1 - DROPOUT, (len(graph.y), built.model.hidden))
        outputs = _forward(built, params, inputs, keep / (1 - DROPOUT))
        return criterion(outputs[rows], graph.y[rows]).mean()

    @jax.jit
    def step(params: dict, moments: Any, key: jax.Array, inputs: tuple) -> tuple:
        key, dropout_key = jax.random.split(key)
        value, grads = jax.value_and_grad(loss)(params, inputs, dropout_key)
        updates, moments = optimizer.update(grads, moments)
        return optax.apply_updates(params, updates), moments, key, value

    state = [params, optimizer.init(params), jax.random.key(0)]

    def epoch() -> float:
        *state[:], value = step(*state, inputs)
        return float(value)

    return Work(epoch)

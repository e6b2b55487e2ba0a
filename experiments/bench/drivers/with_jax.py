"""The cells of plain JAX and of jraph: gathers and segment operations on sorted edges."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import jraph
import numpy as np
import optax

from bench.drivers.problem import DROPOUT, LEARNING_RATE, random_rows, read_problem
from bench.measure import Work


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class PlainBlock:
    """As much of a block as the layers use. Its edges are sorted, with any self loops in place."""

    senders: jax.Array
    receivers: jax.Array
    num_senders: int = field(metadata={"static": True})

    @property
    def num_receivers(self) -> int:
        return self.num_senders

    def receiver_rows(self, x: Any) -> Any:
        return x

    def propagate(
        self,
        message: Callable,
        src: Any = None,
        dst: Any = None,
        edge: Any = None,
        reduce: str = "sum",
        **_loops: Any,
    ) -> jax.Array:
        def segment(operation: Callable, rows: jax.Array) -> jax.Array:
            return operation(rows, self.receivers, self.num_receivers, indices_are_sorted=True)

        src = jax.tree.map(lambda rows: rows[self.senders], src)
        dst = jax.tree.map(lambda rows: rows[self.receivers], dst)
        messages = jax.vmap(message)(src, dst, edge)
        if reduce == "max":
            largest = segment(jax.ops.segment_max, messages)
            return jnp.where(jnp.isneginf(largest), 0, largest)
        if reduce == "softmax":
            logits, values = messages
            largest = segment(jax.ops.segment_max, jax.lax.stop_gradient(logits))
            weights = jnp.exp(logits - largest[self.receivers])
            weights /= segment(jax.ops.segment_sum, weights)[self.receivers]
            messages = weights[..., None] * values
        return segment(jax.ops.segment_sum, messages)


def aggregate(graph: str, width: int) -> Work:
    problem = read_problem(graph)
    block = PlainBlock(*jnp.asarray(problem.edges_by_receiver()), problem.nodes)
    x = jnp.array(random_rows(problem.nodes, width))
    total = jax.jit(lambda block, x: block.propagate(lambda row, *_: row, x))
    return Work(lambda: total(block, x).block_until_ready())


def jraph_epoch(graph: str, model: str, layers: int, hidden: int, norm: str) -> Work:
    assert (model, norm) == ("gcn", "none")
    problem = read_problem(graph)
    senders, receivers = jnp.asarray(problem.edges_by_receiver())
    counts = jnp.array([problem.nodes]), jnp.array([len(senders)])
    whole = jraph.GraphsTuple(jnp.asarray(problem.x), None, receivers, senders, None, *counts)
    rows, labels = problem.train, problem.y[problem.train]
    glorot, optimizer = jax.nn.initializers.glorot_uniform(), optax.adam(LEARNING_RATE)
    params = [
        (glorot(jax.random.key(i), (inputs, outputs)), jnp.zeros(outputs))
        for i, (inputs, outputs, _) in enumerate(problem.layer_shapes(layers, hidden))
    ]

    def network(params: list, graph: jraph.GraphsTuple, key: jax.Array | None) -> jax.Array:
        h = graph.nodes
        for i, (matrix, bias) in enumerate(params):
            h = jax.nn.relu(h) if i else h
            if i and key is not None:
                keep = jax.random.bernoulli(jax.random.fold_in(key, i), 1 - DROPOUT, h.shape)
                h = h * keep / (1 - DROPOUT)
            conv = jraph.GraphConvolution(lambda h, w=matrix: h @ w, add_self_edges=True)
            h = conv(graph._replace(nodes=h)).nodes + bias
        return h

    def loss(params: list, graph: jraph.GraphsTuple, key: jax.Array) -> jax.Array:
        outputs = network(params, graph, key)[rows]
        return optax.softmax_cross_entropy_with_integer_labels(outputs, labels).mean()

    @jax.jit
    def step(params: list, moments: Any, key: jax.Array, graph: jraph.GraphsTuple) -> tuple:
        key, dropout_key = jax.random.split(key)
        value, grads = jax.value_and_grad(loss)(params, graph, dropout_key)
        updates, moments = optimizer.update(grads, moments)
        return optax.apply_updates(params, updates), moments, key, value

    state = [params, optimizer.init(params), jax.random.key(0)]

    def epoch() -> float:
        *state[:], value = step(*state, whole)
        return float(value)

    classify = jax.jit(lambda params, graph: network(params, graph, None).argmax(1))

    def evaluate() -> tuple[float, float]:
        return problem.accuracies(np.asarray(classify(state[0], whole)))

    return Work(epoch, None, sum(leaf.size for leaf in jax.tree.leaves(params)), evaluate)

"""nearhop's cells that use it as a library."""

import jax
import jax.numpy as jnp

import nearhop
from bench.drivers.problem import HEADS, Problem, random_rows, read_problem
from bench.drivers.with_jax import PlainBlock
from bench.measure import Work, timed
from nearhop import nn
from nearhop.kernels.dense import generated_products

MODELS = {"gcn": nn.GCN, "sage": nn.SAGE, "gat": nn.GAT}
LAYERS = {
    "gatv2": lambda width: nn.GATv2Conv(width // HEADS, HEADS),
    "transformer": lambda width: nn.TransformerConv(width // HEADS, HEADS),
    "edge_conv": nn.EdgeConv,
    "gine": nn.GINEConv,
    "gated": nn.ResGatedGraphConv,
}


def _adjacency(problem: Problem, by_receiver: bool = False) -> tuple[nearhop.Block, float]:
    jax.devices()  # Starting JAX is no part of building a graph.
    edges = problem.edges_by_receiver() if by_receiver else problem.edges
    return timed(lambda: jax.block_until_ready(nearhop.adjacency(*edges, problem.nodes)))


def aggregate(graph: str, width: int, weighted: bool, by_receiver: bool = False) -> Work:
    problem = read_problem(graph)
    adj, seconds = _adjacency(problem, by_receiver)
    x = jnp.array(random_rows(problem.nodes, width))
    weights = jnp.array(random_rows(problem.edges.shape[1])) if weighted else None
    return Work(lambda: nearhop.aggregate(adj, x, weights=weights).block_until_ready(), seconds)


def inference(graph: str, model: str, layers: int, hidden: int, norm: str) -> Work:
    problem = read_problem(graph)
    adj, seconds = _adjacency(problem)
    network, x = MODELS[model](problem.classes, layers, hidden, norm=norm), jnp.array(problem.x)
    variables = jax.jit(network.init)(jax.random.key(0), x, [adj] * layers)
    apply = jax.jit(lambda variables, x, adj: network.apply(variables, x, [adj] * layers))
    return Work(lambda: apply(variables, x, adj).block_until_ready(), seconds)


def layer(graph: str, name: str, width: int, plain: bool = False) -> Work:
    """A layer's output and gradients. With `plain`, the same module runs on plain JAX."""
    problem = read_problem(graph)
    edges = problem.edges_by_receiver(self_loops=plain and name == "gatv2")
    if plain:
        block = PlainBlock(*jnp.asarray(edges), problem.nodes)
    else:
        block = nearhop.adjacency(*edges, problem.nodes)
    module = LAYERS[name](width)
    x, cotangent = (jnp.array(random_rows(problem.nodes, width, seed=seed)) for seed in (0, 1))
    extra = [jnp.array(random_rows(problem.edges.shape[1], width))] if name == "gine" else []
    variables = jax.jit(module.init)(jax.random.key(0), x, block, *extra)

    @jax.jit
    def both_ways(variables: dict, x: jax.Array, cotangent: jax.Array, *fixed: object) -> tuple:
        with generated_products(not plain):
            out, backward = jax.vjp(lambda *free: module.apply(*free, *fixed), variables, x)
            return out, backward(cotangent)

    inputs = jax.block_until_ready((variables, x, cotangent, block, *extra))
    return Work(lambda: jax.block_until_ready(both_ways(*inputs)))

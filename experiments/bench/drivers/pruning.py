"""nearhop's cells for pruning: the backward aggregations of a GCN, and preparing the paths."""

from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np

import nearhop
from bench.drivers.problem import random_rows
from bench.measure import Work
from nearhop.kernels.build import whole_block
from nearhop.training.hoist import hoist


def aggregated_widths(graph: nearhop.Graph, layers: int, hidden: int) -> list[int]:
    """A GCN layer aggregates on the narrower side of its linear map."""
    widths = [graph.x.shape[1], *[hidden] * (layers - 1), graph.num_classes]
    return [min(pair) for pair in pairwise(widths)]


def _pull_back(block: nearhop.Block, cotangent: jax.Array) -> jax.Array:
    """The gradient of a GCN layer's aggregation with respect to the rows that it sums."""
    scale = jax.lax.rsqrt(block.degrees("missing"))

    def aggregate(rows: jax.Array) -> jax.Array:
        ends = (rows, scale), block.receiver_rows(scale)
        return block.propagate(lambda src, dst, _: src[0] * (src[1] * dst), *ends, loops="missing")

    rows = jnp.zeros((block.num_senders, cotangent.shape[1]))
    return jax.vjp(aggregate, rows)[1](cotangent)[0]


def backward_aggregation(
    block: nearhop.Block, targets: np.ndarray, widths: list[int], prune: str, paths: str, find: bool
) -> Work:
    """The backward pass of every layer's aggregation, with any zero-filling and scattering.

    As in `fit`, what is the same at every step is done beforehand. With `find`, that leaves in the
    step the finding of the paths that are used on the fly.
    """
    layers, on_the_fly = len(widths), prune != "none" and paths == "on_the_fly"
    blocks = [block] * layers
    if prune != "none" and not on_the_fly:
        blocks = list(nearhop.prune(block, targets, layers, mode=prune))
    cotangents = [
        jnp.array(random_rows(block.num_receivers, width))
        for block, width in zip(blocks, widths, strict=True)
    ]

    def step(constants: tuple, changing_targets: jax.Array, cotangents: list) -> list:
        blocks, fixed_targets = constants
        if on_the_fly:
            targets = changing_targets if find else fixed_targets
            blocks = nearhop.prune(blocks[0], targets, layers, mode=prune)
        return list(map(_pull_back, blocks, cotangents))

    inputs = jnp.array(targets), cotangents
    hoisted = hoist(step, (blocks, targets), *inputs)
    run = jax.jit(hoisted.rest)
    return Work(lambda: jax.block_until_ready(run(hoisted.values, *inputs)))


def backward(graph: str, layers: int, hidden: int, prune: str, paths: str, find: bool) -> Work:
    loaded = nearhop.load(graph)
    targets, widths = np.flatnonzero(loaded.train_mask), aggregated_widths(loaded, layers, hidden)
    return backward_aggregation(whole_block(loaded), targets, widths, prune, paths, find)


def prepare(graph: str, layers: int, from_adjacency: bool) -> Work:
    loaded = nearhop.load(graph)
    source = whole_block(loaded) if from_adjacency else loaded
    targets = np.flatnonzero(loaded.train_mask)
    return Work(lambda: jax.block_until_ready(nearhop.prune(source, targets, layers)))

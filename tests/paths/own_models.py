"""Models that a user might write. All declare that they can be pruned, and not all can."""

import flax.linen as nn
import jax.numpy as jnp
from paths.tangle import NODES

import nearhop


class EdgeState(nn.Module):
    """Carries edge features from layer to layer, and keeps an embedding for each node."""

    outputs: int = 3
    hops, couples_rows = 2, False

    @nn.compact
    def __call__(self, x, blocks, *, edges=None, train=False):
        x = nn.Dense(4)(x) + nn.Embed(NODES, 4)(blocks[0].sender_ids)
        for block in blocks:
            own, edges = block.receiver_rows(x), nn.Dense(4)(edges)
            edges = nearhop.map_edges(block, lambda s, d, e: jnp.tanh(s - d + e), x, own, edges)
            x = own + nearhop.propagate(block, lambda s, _, e: s * e, x, None, edges, "max")
            x = nearhop.nn.Dropout(0.3)(x, block, train)
        return nn.Dense(self.outputs)(x)


class NoHops(nn.Module):
    outputs: int = 3
    hops, couples_rows = 0, False

    @nn.compact
    def __call__(self, x, blocks, *, edges=None, train=False):
        return nn.Dense(self.outputs)(nearhop.nn.Dropout(0.3)(x, blocks[0], train))


class Faulty(nn.Module):
    """One layer, with one of `FAULTS` before it."""

    fault: str
    outputs: int = 3
    hops, couples_rows = 1, False

    @nn.compact
    def __call__(self, x, blocks, *, edges=None, train=False):
        x = FAULTS[self.fault](self, nn.Dense(self.outputs)(x), blocks[0], train)
        return blocks[0].receiver_rows(x) + nearhop.aggregate(blocks[0], x)


def _table(model):
    return model.param("table", nn.initializers.zeros, (NODES, model.outputs))


FAULTS = {
    "reverse": lambda _, x, block, __: nearhop.aggregate(block.reverse(), block.receiver_rows(x)),
    "mean_over_nodes": lambda _, x, block, __: x - block.mean_over_nodes(block.receiver_rows(x)),
    "no receiver_rows": lambda _, x, block, __: x + nearhop.aggregate(block, x),
    "whole table": lambda model, x, *_: x + _table(model),
    # These three run on a pruned block without an error.
    "table by position": lambda model, x, *_: x + _table(model)[: len(x)],
    "flax dropout": lambda _, x, __, train: nn.Dropout(0.5, deterministic=not train)(x),
    "plain mean": lambda _, x, *__: x - x.mean(0),
}


class CoupledSubclass(nearhop.nn.GCN):
    """Inherits `couples_rows = False`, which its layer makes untrue."""

    def conv(self, i, x, block, edges, train):
        return nn.BatchNorm(not train)(super().conv(i, x, block, edges, train))


class LogWeights(nn.Module):
    """Pruned, it has the right outputs, and a NaN gradient from the log of the pruned edges."""

    outputs: int = 3
    hops, couples_rows = 1, False

    @nn.compact
    def __call__(self, x, blocks, *, edges=None, train=False):
        lengths = nearhop.map_edges(blocks[0], lambda s, *_: 1 + (s * s).sum(keepdims=True), x)
        weights = nn.Dense(1)(jnp.log(lengths))
        return nn.Dense(self.outputs)(nearhop.aggregate(blocks[0], x, weights=weights))

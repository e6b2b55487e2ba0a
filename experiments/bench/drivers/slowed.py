"""A network in which one stage can be given extra work, none of it marked for the profiler."""

import flax.linen as nn
import jax
import jax.numpy as jnp

import nearhop
from nearhop.profiling import profile

EXTRA = {
    "feature_projection": lambda x, block: nearhop.nn.Linear(x.shape[1], use_bias=False)(x),
    "neighbour_aggregation": lambda x, block: nearhop.aggregate(block, x, "mean"),
    "node_update": lambda x, block: jax.lax.optimization_barrier(jnp.sin(x)),
}
REPEATS = 10


class Slowed(nn.Module):
    outputs: int
    stage: str | None

    hops, couples_rows = 2, False

    @nn.compact
    def __call__(self, x, blocks, *, edges=None, train=False):
        x = nn.relu(nearhop.nn.GCNConv(128)(x, blocks[0]))
        for _ in range(REPEATS if self.stage else 0):
            x = EXTRA[self.stage](x, blocks[0])
        return nearhop.nn.GCNConv(self.outputs)(x, blocks[1])


def growth(graph: str, stage: str, seconds: float) -> dict:
    """How much slower an unprofiled epoch gets, and how much of that the profile gives `stage`."""
    loaded = nearhop.load(graph)
    plain, slow = (
        profile(Slowed(loaded.num_classes, slowed), loaded, prune="none", seconds=seconds)
        for slowed in (None, stage)
    )
    added = slow.unprofiled_seconds - plain.unprofiled_seconds
    found = slow.stages[stage].seconds - plain.stages[stage].seconds
    named = max(slow.stages, key=lambda name: slow.stages[name].seconds)
    return {"added": added, "found": found, "share": found / added, "named": named}

"""One step of the real trainer, with its gradient laid bare."""

from dataclasses import replace
from unittest.mock import patch

import jax
import numpy as np
import optax
import pytest

from nearhop import nn
from nearhop.training import fixed
from nearhop.training.hoist import hoist
from nearhop.training.ways import get_ready

MODELS = (nn.GCN, nn.SAGE, nn.GAT, nn.GIN, nn.GATv2)
SUM_GRADIENTS = optax.GradientTransformation(
    optax.tree.zeros_like,
    lambda grads, total, _=None: (optax.tree.zeros_like(grads), optax.tree.add(total, grads)),
)


def built_in(kind, layers=2, **options):
    options |= {"heads": 2, "attention_dropout": 0.3} if issubclass(kind, nn.GAT) else {}
    return kind(3, layers, hidden=8, dropout=0.3, **options)


def one_step(model, graph, **options):
    """The loss, the gradient, the other variables and the scores; and the trainer.

    With a sampler it takes an epoch's steps, all from the same parameters, and sums the gradients.
    """
    ready = get_ready(model, graph, optimizer=SUM_GRADIENTS, **options)
    rng = np.random.default_rng(1)

    def drawn(leaf):
        return jax.device_put(rng.uniform(-0.6, 0.9, leaf.shape).astype(leaf.dtype), leaf.sharding)

    state, loss = ready.trainer.epoch(
        replace(ready.state, params=jax.tree.map(drawn, ready.state.params))
    )
    scores = ready.trainer.evaluate(state.variables)[:2]
    return jax.device_get((loss, state.optimizer, state.collections, scores)), ready.trainer


def lowered_step(model, graph, platform, **options):
    """The text of the training step that `fit` would compile, lowered for `platform`."""

    class LoweredError(Exception):
        pass

    def lower(function, *arguments, **settings):
        found = hoist(function, *arguments, **settings)
        if function.func is not fixed.fixed_step:
            return found
        traced = jax.jit(found.rest).trace(found.values, arguments[1])
        raise LoweredError(traced.lower(lowering_platforms=(platform,)).as_text())

    with patch.object(fixed, "hoist", lower), pytest.raises(LoweredError) as lowered:
        get_ready(model, graph, **options)
    return str(lowered.value)

"""Whole training steps, lowered for a platform that this machine need not have."""

from dataclasses import replace
from functools import cache, partial

import jax
import numpy as np
import optax

import nearhop
from nearhop.data.demo import demo_graph
from nearhop.training.batch import whole_graph
from nearhop.training.step import initial_state, train_step
from nearhop.training.tasks import Nodes

MODELS = ("GCN", "SAGE", "GAT", "GIN", "GATv2")


@cache
def traced_step(name, kernel, hidden=64):
    graph, optimizer = demo_graph(), optax.adam(0.01)
    options = {"attention_dropout": 0.1} if "GAT" in name else {}
    model = getattr(nearhop.nn, name)(int(graph.y.max()) + 1, layers=3, hidden=hidden, **options)
    task = Nodes().on(graph)
    batch = replace(whole_graph(model, graph, kernel), rows=task.train, labels=task.train_labels)
    state = jax.eval_shape(partial(initial_state, model, task, optimizer), batch, np.uint32(0))
    return jax.jit(partial(train_step, model, task, optimizer)).trace(batch, state)

"""Fit a model and a graph to a task, and undo that for a trained model."""

from dataclasses import replace
from typing import Any

import flax.linen as nn
import numpy as np

from nearhop.data.store import Store
from nearhop.errors import NearhopError
from nearhop.graph.graph import Graph
from nearhop.nn.embedded import TABLE, bare, embedded
from nearhop.training.task import Loss, Task
from nearhop.training.tasks.links import Links
from nearhop.training.tasks.nodes import Nodes


def pose(model: nn.Module, graph: Any, task: Any, loss: Loss | None) -> tuple[nn.Module, Any, Task]:
    """The task that `task` names, with the model and the graph as it needs them.

    A link task takes its held-out edges from the graph, and a graph with no features gives the
    model embeddings. A store is read into memory for either.
    """
    task = {"node": Nodes(), "link": Links()}.get(task, task) if isinstance(task, str) else task
    if not isinstance(task, Nodes | Links):
        raise NearhopError(
            f"task is {task!r}; give 'node', 'link', or Nodes(...) or Links(...) from "
            "nearhop.training.tasks"
        )
    reads_types = getattr(model, "reads", None) in ("relations", "subgraphs", "instances")
    if reads_types and isinstance(graph, Graph | Store):
        raise NearhopError(
            f"{type(model).__name__} needs a graph with types of node, such as data=hgb-acm or a "
            "nearhop.TypedGraph; for this one, use a model such as gcn"
        )
    notes, featureless = [], lacks_features(graph)
    if isinstance(graph, Store) and (featureless or isinstance(task, Links)):
        why = "embeddings are learnt for all its nodes" if featureless else "links are held out"
        notes.append(f"Read the whole store into memory, as {why}.")
        graph = graph.graph()
    posed: Any
    if isinstance(task, Nodes):
        posed = task.on(graph, loss)
    else:
        graph, posed = task.on(graph, loss)
    if featureless:
        model = embedded(bare(model), graph.num_nodes, task.embedding)
        # Every way of training moves rows of `x`, so there has to be one.
        graph = replace(graph, x=np.zeros((graph.num_nodes, 1), np.float32))
        notes.append(f"There are no node features, so each node learns {task.embedding} numbers.")
    return model, graph, replace(posed, notes=(*notes, *posed.notes))


def lacks_features(graph: Any) -> bool:
    """Whether `pose` gives the model embeddings. A typed graph's models have their own."""
    if isinstance(graph, Store):
        return (graph.shape("x") or (0,))[-1] == 0
    return isinstance(graph, Graph) and (
        graph.x is None or getattr(graph.x, "shape", ())[1:] == (0,)
    )


def with_learnt_features(model: nn.Module, variables: Any, graph: Any) -> tuple[nn.Module, Any]:
    """The bare model, and the graph with the embeddings among `variables`, if any, as its `x`."""
    table = variables.get("params", {}).get(TABLE)
    if table is None or not isinstance(graph, Graph | Store):
        return model, graph
    if len(table) != graph.num_nodes:
        raise NearhopError(
            f"the model learnt embeddings for {len(table):,} nodes, and this graph has "
            f"{graph.num_nodes:,}; give a graph of the same nodes, or train on this one"
        )
    return bare(model), replace(graph.graph() if isinstance(graph, Store) else graph, x=table)

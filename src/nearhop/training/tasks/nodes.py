"""From a graph's labels and masks to the task that they describe."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearhop.data.store import Store
from nearhop.data.store.reading import placed
from nearhop.errors import NearhopError
from nearhop.graph.graph import MASKS, Graph
from nearhop.graph.validation import check_choice, check_count, check_rows
from nearhop.training.task import Loss
from nearhop.training.tasks.classes import Classification
from nearhop.training.tasks.labelled import Labelled, split_nodes
from nearhop.training.tasks.multilabel import MultiLabel
from nearhop.training.tasks.regression import Regression
from nearhop.training.tasks.scoring import check_metric

KINDS = {task.kind: task for task in (Classification, MultiLabel, Regression)}
_FIELDS = ("y", *MASKS)


@dataclass(frozen=True)
class Nodes:
    """Learn the labels `y` of the nodes in `train_mask`.

    Attributes:
        kind: "classification", "multilabel" or "regression". "auto" goes by `y`.
        metric: What chooses the best epoch. "auto" is ROC AUC for two classes, accuracy for more,
            Macro-F1 for several labels or on a typed graph, and R2 for regression.
        embedding: The width of the learnt embeddings of a graph that has no features.
    """

    kind: str = "auto"
    metric: str = "auto"
    embedding: int = 64

    def __post_init__(self) -> None:
        check_choice("task.kind", self.kind, ("auto", *KINDS))
        check_count("task.embedding", self.embedding)

    def on(self, graph: Any, loss: Loss | None = None) -> Labelled:
        """The task on a graph of any sort. Refuses one that cannot be learnt."""
        typed, graph = not isinstance(graph, Graph | Store), _labelled(graph)
        y = _numbers(graph.y)
        kind = KINDS[_kind_of(y) if self.kind == "auto" else self.kind]
        labels, labelled = kind.labels_of(y)
        train, val, test = split_nodes(graph, labelled)
        task = kind(labels, train, val, test, loss)
        default = "macro_f1" if typed and "macro_f1" in task.metrics else task.metrics[0]
        metric = default if self.metric == "auto" else self.metric
        one_class = kind is Classification and task.outputs == 2 and "roc_auc" not in task.metrics
        why = ", as the validation or the test nodes are all of one class" * one_class
        check_metric(metric, task.metrics, f"this {kind.kind} task{why}")
        notes = []
        if one_class and self.metric == "auto":
            notes += [f"The metric is {metric} and not ROC AUC{why}."]
        if self.kind == "auto" and kind is Classification and y.dtype.kind == "f":
            notes += ["Read the labels as classes, since they are whole; see task.kind=regression."]
        if kind is Regression:
            notes += ["Regression, on targets standardised over the training nodes."]
        return replace(task, metric=metric, notes=tuple(notes))


def _labelled(graph: Any) -> Graph:
    """A graph with the labels and masks of `graph`, by node id."""
    if isinstance(graph, Store):
        ids = graph.read("node_ids") if "node_ids" in graph else np.arange(graph.num_nodes)
        fields: Any = {name: placed(graph.read(name), ids) for name in _FIELDS if name in graph}
        return Graph(None, None, graph.num_nodes, **fields)
    graph = graph if isinstance(graph, Graph) else graph.labelled()
    for name in _FIELDS:
        check_rows(name, getattr(graph, name), graph.num_nodes, "node")
    return graph


def _numbers(y: Any) -> np.ndarray:
    if y is None:
        raise NearhopError(
            "the graph has no labels; give each node's class in y, or -1 for none, "
            "or learn its edges with task=link"
        )
    y = np.asarray(y)
    if y.ndim not in (1, 2) or 0 in y.shape[1:] or y.dtype.kind not in "biuf":
        raise NearhopError(
            f"the labels have shape {y.shape} and type {y.dtype}; "
            "give one class number for each node, a row of 0 and 1, or numbers to regress"
        )
    return y


def _kind_of(y: np.ndarray) -> str:
    """Floats are regressed, unless they would be valid as integers. One column is a vector."""
    several = y.ndim == 2 and y.shape[1] > 1
    if y.dtype.kind == "f":
        given = y[~np.isnan(y)]
        if ((given != np.floor(given)) | (given < -1) | (several & (given > 1))).any():
            return "regression"
    return "multilabel" if several else "classification"

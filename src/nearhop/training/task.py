"""Node classification: which nodes count, the loss and the metric."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

from nearhop.data.store import Store
from nearhop.errors import NearhopError
from nearhop.graph.graph import Graph
from nearhop.graph.validation import MAX_ID, check_rows
from nearhop.training.batch import take_rows

Loss = Callable[[jax.Array, jax.Array], jax.Array]
"""`loss(outputs, labels)`: the training nodes' rows -> a loss for each, or their mean."""


class Scores(NamedTuple):
    """The task's metric, None where there are no such examples, and its other metrics by name."""

    val: float | None
    test: float | None
    others: Mapping[str, float] = {}


class Task(Protocol):
    """What is learnt. An example reads the model's outputs at one node, or at k of them."""

    @property
    def metric(self) -> str: ...

    @property
    def notes(self) -> tuple[str, ...]: ...

    @property
    def variables(self) -> dict[str, Any]:
        """Constant collections that a trained model's outputs need, such as the targets' units."""

    @property
    def has_validation(self) -> bool: ...

    @property
    def train(self) -> np.ndarray:
        """The training examples' node ids, of shape (examples,) or (examples, k)."""

    @property
    def train_labels(self) -> np.ndarray:
        """A row for each training example."""

    @property
    def held_out(self) -> np.ndarray:
        """The examples that `score` needs predictions for, in the order in which it needs them."""

    @property
    def draw(self) -> Callable[..., jax.Array] | None:
        """If some of an example's nodes change at every step, as negative samples do, the JAX
        function `draw(nodes, examples, seed, step)` that gives them. `nodes` is `train[examples]`,
        and each row of the result depends on no other row."""

    def check_outputs(self, outputs: Any, rows: int) -> None: ...

    def read(self, outputs: jax.Array, rows: jax.Array) -> jax.Array:
        """What `loss` and `predict` take: a row for each example, whose nodes are at `rows`."""

    def loss(self, outputs: jax.Array, labels: jax.Array, live: Any = None) -> jax.Array:
        """The mean loss of the examples that are `live`, by default all; 0 if there are none."""

    def predict(self, outputs: jax.Array) -> jax.Array:
        """A row for each example, which depends on no other example."""

    def score(self, predictions: np.ndarray) -> Scores: ...


def pose(
    model: nn.Module, graph: Any, task: Any, loss: Loss | None, kernel: str
) -> tuple[nn.Module, Any, Task]:
    """The task that `task` names, with the model and the graph as it needs them."""
    if isinstance(graph, Store):
        from nearhop.data.store.reading import placed

        ids = graph.read("node_ids") if "node_ids" in graph else np.arange(graph.num_nodes)
        names = (name for name in ("y", "train_mask", "val_mask", "test_mask") if name in graph)
        fields = {name: placed(graph.read(name), ids) for name in names}
        labelled = Graph(None, None, graph.num_nodes, **fields)
    else:
        labelled = graph if isinstance(graph, Graph) else graph.labelled()
    for name in ("y", "train_mask", "val_mask", "test_mask"):
        check_rows(name, getattr(labelled, name), labelled.num_nodes, "node")
    return model, graph, node_classification(labelled, loss)


def cross_entropy(outputs: jax.Array, labels: jax.Array) -> jax.Array:
    return optax.softmax_cross_entropy(outputs, jax.nn.one_hot(labels, outputs.shape[1]))


@dataclass(frozen=True)
class NodeClassification:
    """One class for each node. `train`, `val` and `test` are the sorted ids of labelled nodes."""

    labels: np.ndarray
    train: np.ndarray
    val: np.ndarray
    test: np.ndarray
    row_loss: Loss = cross_entropy
    metric: str = "accuracy"
    notes: tuple[str, ...] = ()
    draw = None
    read = staticmethod(take_rows)

    @property
    def has_validation(self) -> bool:
        return len(self.val) > 0

    @property
    def train_labels(self) -> np.ndarray:
        return self.labels[self.train]

    @property
    def held_out(self) -> np.ndarray:
        return np.concatenate([self.val, self.test])

    def check_outputs(self, outputs: Any, rows: int) -> None:
        classes = int(self.labels.max()) + 1
        shape = getattr(outputs, "shape", None)
        if shape is None or len(shape) != 2 or shape[0] != rows or shape[1] < classes:
            found = f"a {type(outputs).__name__}" if shape is None else f"shape {shape}"
            raise NearhopError(
                f"the model returned {found}; it must return an array of shape ({rows}, {classes}),"
                f" a row for each node and a column for each class (outputs={classes})"
            )

    def loss(self, outputs: jax.Array, labels: jax.Array, live: Any = None) -> jax.Array:
        losses = jnp.asarray(self.row_loss(outputs, labels))
        if not jnp.issubdtype(losses.dtype, jnp.floating):
            raise NearhopError(
                f"the loss returned type {losses.dtype}, which has no gradient; return floats"
            )
        if losses.shape == () and live is None:
            return losses
        if losses.shape == ():
            raise NearhopError(
                "with a sampler or a pool a batch has padding, which the loss's own mean would "
                "count; make the loss return a number for each node"
            )
        if losses.shape != labels.shape:
            raise NearhopError(
                f"the loss returned shape {losses.shape}; "
                f"return a number for each of the {len(labels)} nodes, or their mean"
            )
        if live is None:
            return losses.mean()
        return jnp.where(live, losses, 0).sum() / jnp.maximum(live.sum(), 1)

    def predict(self, outputs: jax.Array) -> jax.Array:
        return outputs.argmax(axis=1)

    def score(self, predictions: np.ndarray) -> Scores:
        right = predictions == self.labels[self.held_out]
        val, test = np.split(right, [len(self.val)])
        return Scores(*(float(part.mean()) if len(part) else None for part in (val, test)))


def node_classification(graph: Graph, loss: Loss | None = None) -> NodeClassification:
    """The task that the graph's labels and masks describe. Refuses one that cannot be learnt."""
    labels = _classes(graph.y)
    train, val, test = (_mask(graph, name) for name in ("train_mask", "val_mask", "test_mask"))
    if not train.any():
        raise NearhopError("the training set is empty; mark the training nodes in train_mask")
    if (unlabelled := train & (labels < 0)).any():
        raise NearhopError(
            f"training node {unlabelled.argmax()} has no label ({unlabelled.sum()} in all); "
            "label such nodes or take them out of train_mask"
        )
    for name, mask in (("val_mask", val), ("test_mask", test)):
        if (both := train & mask).any():
            raise NearhopError(
                f"node {both.argmax()} is in both train_mask and {name} ({both.sum()} in all), "
                "which leaks its label into the score; keep each node in one of them"
            )
    ids = (np.flatnonzero(mask & (labels >= 0)).astype(np.int32) for mask in (train, val, test))
    return NodeClassification(labels, next(ids), next(ids), next(ids), loss or cross_entropy)


def _classes(y: Any) -> np.ndarray:
    if y is None:
        raise NearhopError("the graph has no labels; give each node's class in y, or -1 for none")
    y = np.asarray(y)
    if y.ndim != 1 or y.dtype.kind not in "biuf":
        raise NearhopError(
            f"the labels have shape {y.shape} and type {y.dtype}; "
            "give one class number for each node"
        )
    numbers = y.astype(np.float64)
    if (bad := (numbers != np.floor(numbers)) | (numbers < -1) | (numbers > MAX_ID)).any():
        raise NearhopError(
            f"node {bad.argmax()} has the label {y[bad.argmax()]}; "
            "classes must be whole numbers from 0, with -1 for an unlabelled node"
        )
    return y.astype(np.int32)


def _mask(graph: Graph, name: str) -> np.ndarray:
    if getattr(graph, name) is None:
        return np.zeros(graph.num_nodes, bool)
    mask = np.asarray(getattr(graph, name))
    if mask.dtype != bool or mask.ndim != 1:
        raise NearhopError(
            f"{name} has type {mask.dtype} and shape {mask.shape}; give one boolean for each node"
        )
    return mask

"""What the tasks on nodes share: a label for each node, and masks that split them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import jax
import numpy as np

from nearhop.errors import NearhopError
from nearhop.graph.graph import MASKS, Graph
from nearhop.training.batch import take_rows
from nearhop.training.task import Loss, Scores
from nearhop.training.tasks.metrics import Metrics
from nearhop.training.tasks.scoring import check_matrix, mean_loss, scores


@dataclass(frozen=True, eq=False)
class Labelled(ABC):
    """A `Task` whose examples are nodes. `train`, `val` and `test` are sorted, and all labelled."""

    labels: np.ndarray = field(repr=False)
    train: np.ndarray = field(repr=False)
    val: np.ndarray = field(repr=False)
    test: np.ndarray = field(repr=False)
    row_loss: Loss | None = None
    metric: str = "auto"
    notes: tuple[str, ...] = ()

    kind: ClassVar[str]
    column: ClassVar[str]
    """What one of the model's outputs stands for."""
    draw = None
    read = staticmethod(take_rows)

    @staticmethod
    @abstractmethod
    def labels_of(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`y` checked and in the task's own type, and which of the nodes are labelled."""

    @property
    @abstractmethod
    def metrics(self) -> tuple[str, ...]:
        """Those that can choose the best epoch, the default first."""

    @abstractmethod
    def default_loss(self, outputs: jax.Array, labels: jax.Array) -> jax.Array: ...

    @abstractmethod
    def predict(self, outputs: jax.Array) -> jax.Array: ...

    @abstractmethod
    def measure(self, predictions: np.ndarray, labels: np.ndarray) -> Metrics:
        """Every metric that these nodes, at least one, define."""

    @property
    def outputs(self) -> int:
        """How many outputs the model needs."""
        return self.labels.shape[1]

    @property
    def variables(self) -> dict[str, Any]:
        return {}

    @property
    def has_validation(self) -> bool:
        return len(self.val) > 0

    @cached_property
    def train_labels(self) -> np.ndarray:
        return self.labels[self.train]

    @cached_property
    def held_out(self) -> np.ndarray:
        return np.concatenate([self.val, self.test])

    def check_outputs(self, outputs: Any, rows: int) -> None:
        check_matrix(outputs, rows, self.outputs, self.column, wider=self.column == "class")

    def loss(self, outputs: jax.Array, labels: jax.Array, live: Any = None) -> jax.Array:
        losses = (self.row_loss or self.default_loss)(outputs, labels)
        return mean_loss(losses, len(labels), live, "node")

    def score(self, predictions: np.ndarray) -> Scores:
        cut = len(self.val)
        parts = (predictions[:cut], self.val), (predictions[cut:], self.test)
        found = (self.measure(rows, self.labels[ids]) if len(ids) else {} for rows, ids in parts)
        return scores(self.metric, *found)


def split_nodes(graph: Graph, labelled: np.ndarray) -> list[np.ndarray]:
    """The training, validation and test nodes. Refuses masks that leak, or leave none to learn."""
    train, val, test = (_mask(graph, name) for name in MASKS)
    if not train.any():
        raise NearhopError("the training set is empty; mark the training nodes in train_mask")
    if (unlabelled := train & ~labelled).any():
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
    return [np.flatnonzero(mask & labelled).astype(np.int32) for mask in (train, val, test)]


def _mask(graph: Graph, name: str) -> np.ndarray:
    if getattr(graph, name) is None:
        return np.zeros(graph.num_nodes, bool)
    mask = np.asarray(getattr(graph, name))
    if mask.dtype != bool or mask.ndim != 1:
        raise NearhopError(
            f"{name} has type {mask.dtype} and shape {mask.shape}; give one boolean for each node"
        )
    return mask

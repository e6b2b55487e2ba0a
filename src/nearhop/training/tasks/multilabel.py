"""Multi-label classification: any number of labels for each node."""

import jax
import numpy as np
import optax

from nearhop.errors import NearhopError
from nearhop.training.tasks.labelled import Labelled
from nearhop.training.tasks.metrics import Metrics, of_labels


class MultiLabel(Labelled):
    """A node is predicted to have the labels whose logits are above 0."""

    kind, column = "multilabel", "label"
    metrics = ("macro_f1", "micro_f1")

    @staticmethod
    def labels_of(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if y.ndim != 2:
            raise NearhopError(
                f"the labels have shape {y.shape}; for several labels give a matrix of 0 and 1, "
                "with a row for each node and a column for each label"
            )
        labelled = ((y == 0) | (y == 1)).all(1)
        if (bad := ~labelled & ~((y == -1) | np.isnan(y)).all(1)).any():
            raise NearhopError(
                f"node {bad.argmax()} has the labels {y[bad.argmax()].tolist()}; give 0 or 1 for "
                "each label, or -1 for all of an unlabelled node's (or set task.kind=regression)"
            )
        return (y == 1).astype(np.float32), labelled

    def default_loss(self, outputs: jax.Array, labels: jax.Array) -> jax.Array:
        return optax.sigmoid_binary_cross_entropy(outputs, labels).mean(axis=1)

    def predict(self, outputs: jax.Array) -> jax.Array:
        return outputs > 0

    def measure(self, predictions: np.ndarray, labels: np.ndarray) -> Metrics:
        return of_labels(predictions, labels == 1)

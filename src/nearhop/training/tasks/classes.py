"""Node classification: one class for each node."""

from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np
import optax

from nearhop.errors import NearhopError
from nearhop.graph.validation import MAX_ID
from nearhop.training.tasks.labelled import Labelled
from nearhop.training.tasks.metrics import Metrics, of_classes, roc_auc

_MANY_CLASSES = 2**16


class Classification(Labelled):
    """A prediction is a class or, of two classes, the logit of the second against the first."""

    kind, column = "classification", "class"

    @staticmethod
    def labels_of(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if y.shape[1:] not in ((), (1,)):
            raise NearhopError(
                f"the labels have shape {y.shape}; give one class number for each node"
            )
        y = y.ravel()
        numbers = np.where(np.isnan(y), -1, y.astype(np.float64))
        if (bad := (numbers != np.floor(numbers)) | (numbers < -1) | (numbers > MAX_ID)).any():
            raise NearhopError(
                f"node {bad.argmax()} has the label {y[bad.argmax()]}; classes must be whole "
                "numbers from 0, with -1 for an unlabelled node (or set task.kind=regression)"
            )
        if (largest := int(numbers.max(initial=0))) >= max(len(y), _MANY_CLASSES):
            raise NearhopError(
                f"the graph has the label {largest} on {len(y):,} nodes, which would take that "
                "many outputs; number the classes 0, 1, 2, ..., or set task.kind=regression"
            )
        return numbers.astype(np.int32), numbers >= 0

    @cached_property
    def outputs(self) -> int:
        return int(self.labels.max()) + 1

    @property
    def metrics(self) -> tuple[str, ...]:
        parts = (self.labels[ids] for ids in (self.val, self.test) if len(ids))
        ranked = self.outputs == 2 and all(map(np.ptp, parts))
        return (*["roc_auc"] * ranked, "accuracy", "macro_f1", "micro_f1")

    def default_loss(self, outputs: jax.Array, labels: jax.Array) -> jax.Array:
        return optax.softmax_cross_entropy(outputs, jax.nn.one_hot(labels, outputs.shape[1]))

    def predict(self, outputs: jax.Array) -> jax.Array:
        if self.outputs == 2:
            return jnp.subtract(*(outputs[:, i].astype(np.float32) for i in (1, 0)))
        return outputs.argmax(axis=1)

    def measure(self, predictions: np.ndarray, labels: np.ndarray) -> Metrics:
        if self.outputs != 2:
            return of_classes(predictions, labels)
        found = of_classes((predictions > 0).astype(np.int32), labels)
        if np.ptp(labels):
            found["roc_auc"] = roc_auc(predictions[labels == 1], predictions[labels == 0])
        return found

"""Node regression: one or several numbers for each node."""

from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from nearhop.errors import NearhopError
from nearhop.training.tasks.labelled import Labelled
from nearhop.training.tasks.metrics import Metrics, of_numbers

UNITS = "target_units"
"""The collection of variables that holds each target's "mean" and "scale"."""


def in_units(outputs: Any, variables: Any) -> Any:
    """`outputs * scale + mean` if the variables were trained for regression, else `outputs`."""
    units = variables.get(UNITS)
    return (
        outputs
        if units is None
        else outputs * np.asarray(units["scale"]) + np.asarray(units["mean"])
    )


class Regression(Labelled):
    """The model learns the targets standardised over the training nodes, whatever their unit.

    Metrics and a user's own loss see them in their unit, as matrices with a column for each.
    """

    kind, column = "regression", "target"

    @staticmethod
    def labels_of(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        y = y.reshape(len(y), -1)
        missing = np.isnan(y).all(1)
        if (bad := ~missing & ~(np.abs(y) <= np.finfo(np.float32).max).all(1)).any():
            raise NearhopError(
                f"node {bad.argmax()} has the targets {y[bad.argmax()].tolist()}; give numbers "
                "that are finite in float32, or NaN for all of an unlabelled node's"
            )
        return np.where(missing[:, None], 0, y).astype(np.float32), ~missing

    @property
    def metrics(self) -> tuple[str, ...]:
        if self.has_validation and not np.ptp(self.labels[self.val], axis=0).all():
            raise NearhopError(
                f"a target is the same at all {len(self.val)} validation node(s), so R2 cannot "
                "choose the best epoch; put nodes whose targets differ in val_mask, or none"
            )
        return ("r2",)

    @cached_property
    def variables(self) -> dict[str, Any]:
        targets = self.train_labels.astype(np.float64)
        scale = np.where(np.ptp(targets, axis=0), targets.std(axis=0), 1)
        return {UNITS: {"mean": np.float32(targets.mean(axis=0)), "scale": np.float32(scale)}}

    def loss(self, outputs: jax.Array, labels: jax.Array, live: Any = None) -> jax.Array:
        return super().loss(self.predict(outputs), labels, live)

    def default_loss(self, outputs: jax.Array, labels: jax.Array) -> jax.Array:
        return jnp.square((outputs - labels) / self.variables[UNITS]["scale"]).mean(axis=1)

    def predict(self, outputs: jax.Array) -> jax.Array:
        return in_units(outputs, self.variables)

    def measure(self, predictions: np.ndarray, labels: np.ndarray) -> Metrics:
        return of_numbers(predictions, labels)

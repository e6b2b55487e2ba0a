"""The `Task` protocol: all that training knows of what is learnt."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

Loss = Callable[[jax.Array, jax.Array], jax.Array]
"""`loss(outputs, labels)`: the training examples' rows -> a loss for each, or their mean."""


class Scores(NamedTuple):
    """The task's metric, None where there are no such examples, and all of them, as `val_NAME`."""

    val: float | None
    test: float | None
    others: Mapping[str, float] = {}


class Task(Protocol):
    """What is learnt. An example reads the model's outputs at one node, or at k of them."""

    @property
    def metric(self) -> str:
        """The name of what chooses the best epoch. Higher is better."""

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

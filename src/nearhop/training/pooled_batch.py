"""Each device's share of a batch."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from nearhop.pool.mesh import AXIS
from nearhop.pool.shards import Shards, shards
from nearhop.training.batch import Batch, take_rows
from nearhop.training.step import State
from nearhop.training.task import Task


def dealt(examples: np.ndarray, outputs: Shards) -> Shards:
    """Which device takes each example: the owner of its one node, or else an equal share."""
    if examples.ndim == 1:
        return shards(outputs.owners[examples], outputs.devices)
    equal = np.arange(len(examples)) * outputs.devices // max(len(examples), 1)
    return shards(equal, outputs.devices)


def pooled_batch(
    inputs: Callable[[int], tuple[Any, Any, Any]],
    outputs: Shards,
    examples: np.ndarray,
    labels: np.ndarray | None = None,
    draws: bool = False,
) -> Callable[[int], Batch]:
    """Device -> its batch, in NumPy arrays.

    Args:
        inputs: Device -> its `x`, `blocks` and `edges`.
        outputs: Where each node is among the last block's receivers.
        draws: Whether the batch is for `drawn`, which finds the rows in each step.
    """
    shares, anywhere = dealt(examples, outputs), examples.ndim > 1
    places = outputs.places if anywhere else outputs.rows

    def batch(device: int) -> Batch:
        if draws:
            rows = (*shares.part((examples, np.arange(len(examples))), device), places)
        else:
            rows = shares.part(places[examples], device)
        live = np.arange(shares.capacity) < shares.counts[device]
        return Batch(*inputs(device), rows, shares.part(labels, device), live, AXIS, anywhere)

    return batch


def drawn(task: Task, batch: Batch, state: State) -> Batch:
    if task.draw is None:
        return batch
    nodes, examples, places = batch.rows
    nodes = task.draw(nodes, examples, state.seed, state.step)
    return replace(batch, rows=take_rows(places, nodes))

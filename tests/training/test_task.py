from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pytest
from training.communities import communities

from nearhop.errors import NearhopError
from nearhop.training.task import node_classification

GRAPH = communities()


def test_padding_never_counts_in_the_loss():
    logits = np.float32([[2, 0, 0], [0, 0, 1], [50, -50, 0]])
    expected = np.log(np.exp(logits[:2]).sum(1)) - [2, 0]
    loss = node_classification(GRAPH).loss(logits, jnp.array([0, 1, 1]), np.arange(3) < 2)
    assert loss == pytest.approx(expected.mean(), rel=1e-6)


def test_unlabelled_nodes_never_count_in_the_metric():
    y = np.where((np.arange(120) >= 50) & (np.arange(120) < 80), -1.0, GRAPH.y)
    task = node_classification(replace(GRAPH, y=y, test_mask=None))
    predictions = GRAPH.y[task.held_out]
    predictions[:2] += 1
    assert task.score(predictions)[:2] == (0.8, None)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": None}, "no labels"),
        ({"y": GRAPH.y / 2}, "node 1 has the label 0.5"),
        ({"y": np.where(GRAPH.y == 2, np.nan, 0)}, "node 2 has the label nan"),
        ({"y": GRAPH.y - 2}, "node 0 has the label -2"),
        ({"y": np.eye(3)[GRAPH.y]}, "one class number for each node"),
        ({"y": GRAPH.y.astype(str)}, "one class number for each node"),
        ({"y": np.where(GRAPH.y == 1, -1, 0)}, "training node 1 has no label"),
        ({"train_mask": None}, "training set is empty"),
        ({"train_mask": np.zeros(120, bool)}, "training set is empty"),
        ({"val_mask": GRAPH.val_mask.astype(int)}, "val_mask has type int"),
        ({"val_mask": GRAPH.y == 2}, "node 2 is in both train_mask and val_mask"),
        ({"test_mask": GRAPH.y == 1}, "node 1 is in both train_mask and test_mask"),
    ],
)
def test_a_task_that_cannot_be_learnt_is_refused(change, message):
    with pytest.raises(NearhopError, match=message):
        node_classification(replace(GRAPH, **change))

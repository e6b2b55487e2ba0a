from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pytest
from sklearn import metrics as sk
from training.communities import communities

import nearhop
from nearhop.errors import NearhopError
from nearhop.training.tasks import Nodes

GRAPH = communities()
NODES, TEST = np.arange(120), GRAPH.test_mask
LABELS = np.c_[GRAPH.y == 0, GRAPH.y < 2, NODES % 7 == 0]


def fitted(y, outputs, **options):
    """The result, and the outputs at the test nodes."""
    model, graph = nearhop.nn.GCN(outputs, hidden=16), replace(GRAPH, y=y)
    result = nearhop.fit(model, graph, epochs=40, prune="none", **options)
    return result, nearhop.infer(model, result.variables, graph).outputs[TEST]


def test_two_classes_are_scored_by_roc_auc():
    y = (GRAPH.y == 0) ^ (NODES % 10 == 0)
    result, outputs = fitted(y, 2)
    expected = sk.roc_auc_score(y[TEST], outputs[:, 1] - outputs[:, 0])
    assert (result.metric, result.test_metric) == ("roc_auc", pytest.approx(expected))
    assert result.other_metrics["test_accuracy"] == np.mean(outputs.argmax(1) == y[TEST])
    assert 0.7 < expected < 1


def test_several_labels_are_scored_by_f1():
    result, outputs = fitted(LABELS, 3)
    macro, micro = (sk.f1_score(LABELS[TEST], outputs > 0, average=a) for a in ("macro", "micro"))
    assert (result.metric, result.test_metric) == ("macro_f1", pytest.approx(macro))
    assert result.other_metrics["test_micro_f1"] == pytest.approx(micro) and micro > 0.8


def test_regression_learns_targets_of_any_unit_and_infers_in_that_unit():
    y = np.c_[2e5 + 3e4 * GRAPH.y, 1e-3 * (GRAPH.y == 1)]
    y[NODES == 50] = np.nan
    result, outputs = fitted(y, 2)
    expected = sk.r2_score(y[TEST], outputs)
    assert (result.metric, result.test_metric) == ("r2", pytest.approx(expected, abs=1e-4))
    assert expected > 0.7


def test_a_users_own_loss_sees_the_targets_in_their_unit():
    y = 10.5 + 4.0 * GRAPH.y
    task = Nodes().on(replace(GRAPH, y=y), lambda outputs, y: jnp.abs(outputs - y)[:, 0])
    known = y[GRAPH.train_mask]
    loss = task.loss(np.ones((40, 1)), task.train_labels)
    assert loss == pytest.approx(np.abs(known.mean() + known.std() - known).mean(), rel=1e-5)


@pytest.mark.parametrize(
    ("y", "row"),
    [
        (GRAPH.y, lambda out, y: np.log(np.exp(out).sum()) - out[y]),
        (LABELS, lambda out, y: np.mean(np.log1p(np.exp(out)) - out * y)),
    ],
)
def test_padding_never_counts_in_the_loss(y, row):
    logits, task = np.float32([[2, 0, 0], [0, 0, 1], [50, -50, 0]]), Nodes().on(replace(GRAPH, y=y))
    loss = task.loss(logits, task.train_labels[:3], np.arange(3) < 2)
    assert loss == pytest.approx((row(logits[0], y[0]) + row(logits[1], y[1])) / 2, rel=1e-6)


@pytest.mark.parametrize(
    ("y", "none", "kind"),
    [
        (GRAPH.y, -1, "classification"),
        (GRAPH.y, -1.0, "classification"),
        (GRAPH.y, np.nan, "classification"),
        (GRAPH.y[:, None], -1, "classification"),
        (LABELS, -1, "multilabel"),
        (LABELS, np.nan, "multilabel"),
        (GRAPH.y / 2, np.nan, "regression"),
        (GRAPH.y - 5, np.nan, "regression"),
        (np.c_[GRAPH.y, NODES], np.nan, "regression"),
    ],
)
def test_the_labels_choose_the_kind_and_unlabelled_nodes_never_count(y, none, kind):
    y = np.where((NODES >= 50) & (NODES < 80), none, y.T).T
    task = Nodes().on(replace(GRAPH, y=y, test_mask=None))
    assert (task.kind, task.held_out.tolist()) == (kind, [*range(40, 50)])


def test_only_auto_gives_up_roc_auc_where_a_part_has_one_class():
    graph = replace(GRAPH, y=(NODES < 60) & (NODES % 2 == 0))
    task = Nodes().on(graph)
    assert task.metric == "accuracy" and "all of one class" in task.notes[0]
    assert task.score(np.ones(80))[:2] == (0.25, 0)
    with pytest.raises(NearhopError, match=r"'roc_auc'.*all of one class"):
        Nodes(metric="roc_auc").on(graph)


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        ({"y": None}, {}, "no labels"),
        ({"y": GRAPH.y / 2}, {"kind": "classification"}, "node 1 has the label 0.5"),
        ({"y": GRAPH.y - 2}, {}, "node 0 has the label -2"),
        ({"y": GRAPH.y * 10**6}, {}, "label 2000000 on 120 nodes"),
        ({"y": LABELS}, {"kind": "classification"}, "one class number for each node"),
        ({"y": GRAPH.y.astype(str)}, {}, "one class number for each node"),
        ({}, {"kind": "multilabel"}, "give a matrix of 0 and 1"),
        ({"y": LABELS * [1, 2, 1]}, {}, r"node 0 has the labels \[1, 2, 1\]"),
        ({"y": LABELS - [0, 1, 0]}, {}, r"node 2 has the labels \[0, -1, 0\]"),
        ({"y": np.where(NODES == 3, np.inf, 0.5)}, {}, r"node 3 has the targets \[inf\]"),
        ({"y": np.where(NODES < 40, NODES, 0.5)}, {}, "same at all 40 validation"),
        ({}, {"metric": "roc_auc"}, "choose one of auto, accuracy, macro_f1, micro_f1"),
        ({"y": np.where(GRAPH.y == 1, -1, 0)}, {}, "training node 1 has no label"),
        ({"train_mask": None}, {}, "training set is empty"),
        ({"train_mask": np.zeros(120, bool)}, {}, "training set is empty"),
        ({"val_mask": GRAPH.val_mask.astype(int)}, {}, "val_mask has type int"),
        ({"val_mask": GRAPH.y == 2}, {}, "node 2 is in both train_mask and val_mask"),
        ({"test_mask": GRAPH.y == 1}, {}, "node 1 is in both train_mask and test_mask"),
    ],
)
def test_a_task_that_cannot_be_learnt_is_refused(change, settings, message):
    with pytest.raises(NearhopError, match=message):
        Nodes(**settings).on(replace(GRAPH, **change))

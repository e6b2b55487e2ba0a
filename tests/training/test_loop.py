from dataclasses import replace

import numpy as np
import pytest

from nearhop.errors import DivergedError
from nearhop.training.loop import Trainer, train
from nearhop.training.step import State


def run(metrics, losses=None, eval_every=1, patience=None, jump=1.0, accuracies=None):
    """Train on scripted metrics. The one parameter counts the epochs, in place."""

    def epoch(state):
        state.params["w"] += jump
        return replace(state, step=state.step + 1), losses[state.step] if losses else 1.0

    def evaluate(variables):
        number = int(np.nan_to_num(variables["params"]["w"], nan=1))
        others = {"val_accuracy": accuracies[number - 1]} if accuracies else {}
        return metrics[number - 1], number / 100, others

    seen, state = [], State({"w": np.zeros(())}, {}, None, 0, 0)
    schedule = {"epochs": len(metrics), "eval_every": eval_every, "patience": patience}
    best, history = train(
        Trainer(epoch, evaluate, frozenset()), state, **schedule, on_epoch=seen.append
    )
    assert seen == history
    return best, history


def test_the_first_best_epoch_gives_the_test_metric_and_the_variables():
    best, history = run([0.1, 0.7, 0.3, 0.7, 0.2])
    assert (best.epoch, best.val_metric, best.test_metric) == (2, 0.7, 0.02)
    assert best.variables["params"]["w"] == 2
    assert [epoch.epoch for epoch in history] == [1, 2, 3, 4, 5]


def test_accuracy_breaks_a_tie():
    assert run([0.9, 1.0, 1.0, 1.0, 0.9], accuracies=[1.0, 0.5, 0.8, 0.8, 1.0])[0].epoch == 3


def test_the_last_epoch_is_always_evaluated():
    best, history = run([0.9, 0.2, 0.9, 0.3, 0.4], eval_every=2)
    assert [epoch.val_metric for epoch in history] == [None, 0.2, None, 0.3, 0.4]
    assert best.epoch == 5


@pytest.mark.parametrize(("eval_every", "stops_at"), [(1, 5), (2, 6)])
def test_patience_counts_epochs(eval_every, stops_at):
    best, history = run([0.1, 0.5, 0.4, 0.4, 0.5, 0.3, 0.9, 0.9], None, eval_every, patience=3)
    assert (best.epoch, len(history)) == (2, stops_at)


def test_without_validation_the_last_epoch_is_best():
    best, _ = run([None] * 3)
    assert (best.epoch, best.val_metric, best.test_metric) == (3, None, 0.03)


def test_divergence_stops_the_run():
    with pytest.raises(DivergedError, match="inf at epoch 2"):
        run([0.1] * 3, losses=[1.0, np.inf, 1.0])
    with pytest.raises(DivergedError, match="parameters are not finite"):
        run([0.1], jump=np.nan)

"""The metrics against scikit-learn, and against ranks counted one by one."""

import numpy as np
import pytest
from sklearn import metrics as sk

from nearhop.training.tasks import metrics


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def f1(truth, predicted):
    return {
        f"{average}_f1": sk.f1_score(truth, predicted, average=average, zero_division=0)
        for average in ("macro", "micro")
    }


def test_classes_of_which_some_are_never_true_or_never_predicted(rng):
    truth, predicted = rng.choice([0, 1, 2, 5], 200), rng.choice([0, 1, 3, 5], 200)
    expected = {"accuracy": sk.accuracy_score(truth, predicted), **f1(truth, predicted)}
    assert metrics.of_classes(predicted, truth) == pytest.approx(expected)


def test_labels_of_which_one_is_empty(rng):
    truth, predicted = rng.random((2, 200, 4)) < [0.5, 0.1, 0, 0.9]
    assert metrics.of_labels(predicted, truth) == pytest.approx(f1(truth, predicted))


def test_numbers_in_columns_of_different_units(rng):
    truth = np.float32(rng.normal(size=(200, 2)) * [1, 1e4] + [0, 1e6])
    predicted = np.float32(truth + rng.normal(size=(200, 2)) * [2, 5e3])
    expected = {
        "r2": sk.r2_score(truth, predicted),
        "rmse": sk.root_mean_squared_error(truth, predicted),
        "mae": sk.mean_absolute_error(truth, predicted),
    }
    assert metrics.of_numbers(predicted, truth) == pytest.approx(expected, rel=1e-5)
    assert "r2" not in metrics.of_numbers(predicted, np.full_like(truth, 0.1))


@pytest.mark.parametrize("decimals", [0, 8], ids=["ties", "distinct"])
def test_ranking(rng, decimals):
    positives, negatives = (
        rng.normal(1, 1, 90).round(decimals),
        rng.normal(0, 1, 60).round(decimals),
    )
    ranks = [1 + sum(negatives > score) + sum(negatives == score) / 2 for score in positives]
    expected = {
        "roc_auc": sk.roc_auc_score(np.arange(150) < 90, np.r_[positives, negatives]),
        "hits@1": np.mean(positives > negatives.max()),
        "hits@20": np.mean(positives > np.sort(negatives)[-20]),
        "hits@100": 1,
        "mrr": np.mean(np.reciprocal(ranks)),
    }
    assert metrics.of_ranking(positives, negatives, [1, 20, 100]) == pytest.approx(expected)

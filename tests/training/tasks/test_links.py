from dataclasses import replace

import jax
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from training.communities import communities

import nearhop
from nearhop.errors import NearhopError
from nearhop.training.tasks import Links, pair_products
from nearhop.training.tasks.link_split import split_links

GRAPH = replace(communities(), y=None)


def test_the_loss_and_its_gradient_match_a_dense_answer_in_chunks_and_with_padding(monkeypatch):
    monkeypatch.setattr(pair_products, "_VALUES_AT_ONCE", 50)
    rng, task = np.random.default_rng(0), Links(negatives=2).on(GRAPH)[1]
    z, rows = rng.normal(size=(9, 4)), rng.integers(9, size=(23, 4))
    live = np.arange(23) < 20

    def loss(z):
        return task.loss(task.read(z, rows), task.train_labels[:23], live)

    links, negatives = np.zeros((2, 9, 9))
    np.add.at(links, (rows[:20, 0], rows[:20, 1]), 1 / 40)
    np.add.at(negatives, (rows[:20, :1], rows[:20, 2:]), 1 / 80)
    chance = 1 / (1 + np.exp(-z @ z.T))
    slope = negatives * chance - links * (1 - chance)
    value, gradient = jax.jit(jax.value_and_grad(loss))(np.float32(z))
    expected = -np.sum(links * np.log(chance) + negatives * np.log1p(-chance))
    assert value == pytest.approx(expected, rel=1e-5)
    np.testing.assert_allclose(gradient, (slope + slope.T) @ z, atol=1e-5)


def test_negatives_are_fresh_uniform_and_the_same_in_any_batch():
    task = replace(Links(negatives=3).on(GRAPH)[1], nodes=5)
    nodes, examples = np.tile(np.int32([1, 3, 3, 3, 3]), (4000, 1)), np.arange(4000)
    draw = jax.jit(task.draw)
    drawn = np.asarray(draw(nodes, examples, 7, 0))
    assert (np.sort(drawn[:, :2]) == [1, 3]).all()
    for first in (1, 3):
        counts = np.bincount(drawn[drawn[:, 0] == first, 2:].ravel(), minlength=5)
        np.testing.assert_allclose(counts, 1500 * (np.arange(5) != first), rtol=0.1)
    np.testing.assert_array_equal(draw(nodes, examples[::-1], 7, 0), drawn[::-1])
    for seed, step in ((7, 1), (8, 0)):
        assert np.mean(draw(nodes, examples, seed, step)[:, 2:] == drawn[:, 2:]) < 0.3


def test_the_scores_are_those_of_the_model_on_the_graph_without_the_held_out_edges():
    model, task = nearhop.nn.GCN(16, hidden=16), Links(0.2, 0.2, split_seed=3, metric="hits@7")
    result = nearhop.fit(model, GRAPH, task=task, epochs=40)
    split = split_links(GRAPH, 0.2, 0.2, 3)
    z = np.asarray(nearhop.training.node_outputs(model, result.variables, split.graph))
    links, others = ((z @ z.T)[*pairs.T] for pairs in (split.test, split.test_negatives))
    expected = roc_auc_score(np.repeat([1, 0], len(links)), np.r_[links, others])
    assert result.other_metrics["test_roc_auc"] == pytest.approx(expected, abs=1e-3)
    assert result.test_metric == pytest.approx(np.mean(links > np.sort(others)[-7]))
    assert expected > 0.7


def test_nothing_need_be_held_out():
    result = nearhop.fit(nearhop.nn.GCN(4, layers=1), GRAPH, task=Links(0, 0), epochs=2)
    assert (result.val_metric, result.test_metric, result.best_epoch) == (None, None, 2)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"val": 0.5, "test": 0.5}, "add up to less than 1"),
        ({"val": -0.1}, "give shares"),
        ({"negatives": 0}, "task.negatives is 0"),
        ({"metric": "accuracy"}, "choose one of auto, roc_auc, mrr, hits@K"),
        ({"metric": "hits@0"}, "task.metric is 'hits@0'"),
    ],
)
def test_a_mistaken_setting_is_refused(settings, cause):
    with pytest.raises(NearhopError, match=cause):
        Links(**settings)

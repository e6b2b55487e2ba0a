from dataclasses import replace
from functools import partial

import flax.linen
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from nn import dense_layers as dense
from training.communities import communities

import nearhop
from nearhop import nn
from nearhop.errors import DivergedError, NearhopError
from nearhop.training import node_outputs
from nearhop.training.batch import whole_graph, with_constant_features
from nearhop.training.hoist import hoist
from nearhop.training.step import initial_state, train_step
from nearhop.training.tasks import Nodes

GRAPH = communities()


class Own(flax.linen.Module):
    """Declares nothing, reads three blocks, and uses Flax's own dropout and batch norm."""

    outputs: int

    @flax.linen.compact
    def __call__(self, x, blocks, *, edges=None, train=False):
        assert len(blocks) == len(list(blocks)) == 2
        steps = self.variable("counters", "steps", lambda: 0)
        steps.value += train
        x = flax.linen.Dense(8)(nearhop.aggregate(blocks[0], x, "mean", weights=edges))
        x = flax.linen.BatchNorm(use_running_average=not train, momentum=0.5)(x)
        x = flax.linen.Dropout(0.2, deterministic=not train)(x)
        return flax.linen.Dense(self.outputs)(nearhop.aggregate(blocks[2], x, "mean"))


class Shaped(flax.linen.Module):
    """A linear model with no edges, whose result goes through `finish`."""

    finish: object = jnp.asarray
    sows: bool = False
    hops = 0

    @flax.linen.compact
    def __call__(self, x, blocks, *, edges=None, train=False):
        if self.sows:
            self.sow("losses", "size", x.sum())
        return self.finish(nn.Linear(3)(x))


@pytest.mark.parametrize(
    "model",
    [
        nn.SAGE(3, hidden=16, norm="batch"),
        nn.GIN(3, hidden=16, norm="layer", residual=True),
        nn.GAT(3, hidden=16, input_dropout=0.1, attention_dropout=0.1),
        nn.GATv2(3, hidden=16),
    ],
    ids=lambda model: type(model).__name__,
)
def test_models_learn_and_report_the_accuracy_of_their_variables(model):
    result = nearhop.fit(model, GRAPH, epochs=60, kernel="jit")
    right = np.asarray(node_outputs(model, result.variables, GRAPH)).argmax(1) == GRAPH.y
    assert result.val_metric == right[GRAPH.val_mask].mean()
    assert result.test_metric == right[GRAPH.test_mask].mean() > 0.75
    assert (result.metric, result.kernel) == ("accuracy", "jit")
    coupled = ("The model couples rows, so training keeps 1 of 2 layers whole.",)
    assert result.notes == (coupled if model.norm == "batch" else ())
    assert len(result.losses) == 60


@pytest.mark.parametrize("kernel", ["xla", "jit"])
def test_gcn_follows_dense_gradient_descent(kernel):
    weights = np.linspace(0.5, 2, GRAPH.num_edges, dtype=np.float32)
    graph, model = replace(GRAPH, val_mask=None, weights=weights), nn.GCN(3, hidden=4, dropout=0)
    # The first step has a rate of 0, so a run of one epoch returns the initial parameters.
    optimizer = optax.sgd(lambda step: 0.5 * (step > 0))
    fit = partial(nearhop.fit, model, graph, optimizer=optimizer, kernel=kernel)
    params, result = fit(epochs=1).params, fit(epochs=6)
    edges = dense.Edges(graph.senders, graph.receivers, (120, 120))

    @jax.jit
    @jax.value_and_grad
    def objective(params):
        layer = partial(dense.gcn, nn.GCNConv(1), edges=edges, weights=weights)
        logits = layer(params["conv_1"], jax.nn.relu(layer(params["conv_0"], graph.x)))
        return -jax.nn.log_softmax(logits)[np.arange(40), graph.y[:40]].mean()

    for found in result.losses[1:]:
        loss, grads = jax.device_get(objective(params))
        assert found == pytest.approx(loss, rel=1e-5)
        params = jax.tree.map(lambda p, g: np.asarray(p) - 0.5 * g, params, grads)
    jax.tree.map(partial(np.testing.assert_allclose, atol=1e-5), result.params, params)
    assert (result.best_epoch, result.val_metric, result.kernel) == (6, None, kernel)
    assert result.parameters == 10 * 4 + 4 + 4 * 3 + 3
    assert "last epoch" in result.notes[0]


def test_the_seed_decides_every_bit_and_each_step_draws_a_new_mask():
    def losses(seed):
        still = optax.sgd(0.0)
        return nearhop.fit(nn.GCN(3, hidden=4), GRAPH, optimizer=still, epochs=4, seed=seed).losses

    first = losses(1)
    assert first == losses(1)
    assert len({*first, *losses(2)}) == 8


@pytest.mark.parametrize("model", [nn.GCN(3, 1), nn.SAGE(3, 1), nn.GIN(3, 1)], ids=range(3))
def test_constant_features_are_aggregated_before_the_first_step(model):
    task, optimizer = Nodes().on(GRAPH), optax.sgd(0.1)
    batch = replace(whole_graph(model, GRAPH), rows=task.train, labels=task.train_labels)
    state = jax.eval_shape(partial(initial_state, model, task, optimizer), batch, np.uint32(0))

    def step(batch, state):
        return train_step(model, task, optimizer, with_constant_features(batch), state)

    hoisted = hoist(step, batch, state)
    assert "sweep" in str(hoisted.jaxpr)
    assert "sweep" not in str(jax.make_jaxpr(hoisted.rest)(hoisted.values, state))


def test_a_model_that_declares_nothing_trains_with_its_collections_and_edges():
    seen, graph = [], replace(GRAPH, edges=np.ones(GRAPH.num_edges, np.float32))
    result = nearhop.fit(Own(3), graph, epochs=500, patience=20, on_epoch=seen.append)
    assert result.test_metric > 0.9
    assert result.variables["counters"]["steps"] == result.best_epoch == len(seen) - 20
    assert np.any(result.variables["batch_stats"]["BatchNorm_0"]["mean"])
    assert [epoch.loss for epoch in seen] == result.losses
    assert "unpruned on one device, with len(blocks) = 2" in result.notes[0]
    assert "Stopped early" in result.notes[1]


@pytest.mark.parametrize("finish", [jnp.asarray, jnp.mean])
def test_an_own_loss_gives_rows_or_their_mean(finish):
    def loss(outputs, labels):
        assert outputs.shape == (40, 3)
        return finish(labels + 0 * outputs[:, 0])

    result = nearhop.fit(Shaped(), GRAPH, loss=loss, epochs=1)
    assert result.losses == [pytest.approx(GRAPH.y[:40].mean())]
    assert result.kernel == "none"


def test_an_optimiser_with_a_line_search():
    losses = nearhop.fit(Shaped(), GRAPH, optimizer=optax.lbfgs(), epochs=5).losses
    assert losses == sorted(set(losses), reverse=True)


def test_a_loss_that_overflows_stops_the_run():
    with pytest.raises(DivergedError, match="at epoch 2"):
        nearhop.fit(Shaped(jnp.square), GRAPH, optimizer=optax.sgd(1e30))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"graph": replace(GRAPH, x=GRAPH.x * np.nan)}, "x is nan at node 0"),
        ({"graph": replace(GRAPH, val_mask=None), "patience": 3}, "patience needs"),
        (
            {"graph": replace(GRAPH, weights=-np.ones(GRAPH.num_edges)), "model": nn.GCN(3)},
            "degree",
        ),
        ({"graph": "cora"}, "graph is of type str"),
        ({"model": nn.GCN}, "an instance"),
        ({"model": nn.GCN(2)}, r"shape \(120, 2\).*outputs=3"),
        ({"model": Shaped(lambda x: x[1:])}, r"shape \(119, 3\)"),
        ({"model": Shaped(lambda x: (x, x))}, "returned a tuple"),
        ({"model": Shaped(sows=True)}, "gain entries"),
        ({"loss": lambda outputs, labels: outputs}, r"loss returned shape \(40, 3\)"),
        ({"loss": lambda outputs, labels: outputs.argmax(1) != labels}, "no gradient"),
        ({"optimizer": optax.lookahead(optax.sgd(0.1), 2, 0.5)}, "two sets of parameters"),
        ({"graph": replace(GRAPH, y=GRAPH.y.tolist())}, "not numbers or lists"),
        ({"optimizer": optax.adam}, "optimizer is of type function"),
        ({"epochs": 0}, "epochs is 0"),
        ({"eval_every": 1.5}, "eval_every is 1.5"),
        ({"patience": 0}, "patience is 0"),
        ({"seed": -1}, "seed is -1"),
        ({"seed": 2**32}, "below 2"),
        ({"kernel": "fast"}, "kernel is 'fast'"),
    ],
)
def test_unusable_input_is_refused_in_one_line(change, message):
    with pytest.raises(NearhopError, match=message) as error:
        nearhop.fit(**{"model": Shaped(), "graph": GRAPH, **change})
    assert "\n" not in str(error.value)

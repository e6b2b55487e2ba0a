"""A run that is stopped and resumed, against one that never was."""

import json
import shutil
import signal
from dataclasses import replace
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import nearhop
from nearhop.data.demo import demo_graph
from nearhop.errors import NearhopError
from nearhop.nn import GCN
from nearhop.training.checkpoints import Checkpoints
from nearhop.training.loop import Trainer, train
from nearhop.training.step import State

# Written in format version 1, after three epochs of `scripted`. Every later version must resume it.
VERSION_1 = Path(__file__).parent / "checkpoints-v1"
METRICS = [0.1, 0.7, 0.3, 0.6, 0.2, 0.9]


class Stop(Exception):
    pass


def stop_at(number):
    def on_epoch(epoch):
        if epoch.epoch == number:
            raise Stop

    return on_epoch


def scripted(checkpoints, on_epoch=None, seed=0, width=2, epochs=6, patience=None):
    """The parameters count the epochs. The state also has a key, an empty array and a bfloat16."""

    def epoch(state):
        key, draw = jax.random.split(state.optimizer[0])
        params = {"w": state.params["w"] + 1}
        moved = replace(state, params=params, optimizer=(key, *state.optimizer[1:]))
        return replace(moved, step=state.step + 1), jax.random.uniform(draw)

    def evaluate(variables):
        number = int(variables["params"]["w"][0])
        return METRICS[number - 1], number / 100, {"other": np.float32(number)}

    odd = (jax.random.key(1), jnp.zeros((0, 3)), jnp.ones(2, jnp.bfloat16))
    state = State({"w": jnp.zeros(width)}, {}, odd, jnp.uint32(seed), jnp.uint32(0))
    schedule = {"epochs": epochs, "eval_every": 2, "patience": patience}
    trainer = Trainer(epoch, evaluate, frozenset())
    return train(trainer, state, **schedule, on_epoch=on_epoch, checkpoints=checkpoints)


@pytest.fixture
def saved(tmp_path):
    return Checkpoints(shutil.copytree(VERSION_1, tmp_path / "saved"), resume=True)


def test_version_1_resumes_with_its_best_epoch_and_history(saved):
    seen = []
    best, history = scripted(saved, seen.append, patience=2)
    assert [(e.epoch, e.restored, e.val_metric) for e in seen] == [
        (1, True, None),
        (2, True, 0.7),
        (3, True, None),
        (4, False, 0.6),
    ]
    assert (best.epoch, best.test_metric, best.other_metrics) == (2, 0.02, {"other": 2})
    assert best.variables["params"]["w"].tolist() == [2, 2]
    assert [e.loss for e in history] == [e.loss for e in scripted(None, patience=2)[1]]


def test_only_the_latest_is_kept_and_a_half_written_one_is_passed_over(saved):
    (saved.folder / "epoch-4.orbax-checkpoint-tmp").mkdir()
    (saved.folder / "epoch-4.orbax-checkpoint-tmp/_METADATA").write_text("{")
    (saved.folder / "notes.txt").write_text("mine")
    with pytest.raises(Stop):
        scripted(replace(saved, seconds=0), stop_at(6))
    assert sorted(path.name for path in saved.folder.iterdir()) == ["epoch-5", "notes.txt"]
    assert [e.loss for e in scripted(saved)[1]] == [e.loss for e in scripted(None)[1]]


def test_a_short_run_writes_nothing(tmp_path):
    scripted(Checkpoints(tmp_path / "new"))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("ends", [True, False])
def test_a_signal_saves_and_then_reaches_its_handler(tmp_path, request, number, ends):
    found = []

    def handler(*_):
        found.append([path.name for path in tmp_path.iterdir()])
        if ends:
            raise Stop

    earlier = signal.signal(number, handler)
    request.addfinalizer(lambda: signal.signal(number, earlier))
    try:
        _, history = scripted(
            Checkpoints(tmp_path), lambda epoch: epoch.epoch == 2 and signal.raise_signal(number)
        )
    except Stop:
        history = []
    assert found == [["epoch-2"]] and len(history) == (0 if ends else 6)
    assert signal.getsignal(number) is handler


@pytest.mark.parametrize(
    ("change", "options", "phrase"),
    [
        ({"resume": False}, {}, "already has a checkpoint"),
        ({"data": "other"}, {}, "another graph"),
        ({}, {"seed": 1}, "another seed"),
        ({}, {"width": 3}, "another model"),
        ({}, {"epochs": 2}, "past epochs=2"),
    ],
)
def test_another_run_is_refused(saved, change, options, phrase):
    with pytest.raises(NearhopError, match=phrase):
        scripted(replace(saved, **change), **options)


@pytest.mark.parametrize(
    ("change", "phrase"),
    [({"version": 2}, "upgrade"), ({"facts": "{}"}, "damaged"), ({}, "damaged")],
)
def test_a_newer_or_damaged_checkpoint_is_refused(saved, change, phrase):
    file = saved.folder / "epoch-3/_CHECKPOINT_METADATA"
    metadata = json.loads(file.read_text())
    metadata["custom_metadata"] |= change
    file.write_text(json.dumps(metadata))
    for data in () if change else saved.folder.glob("**/d/*"):
        data.write_bytes(data.read_bytes()[:-9])
    with pytest.raises(NearhopError, match=phrase):
        scripted(saved)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"sampler": nearhop.Neighbors([2], 16)},) * 2,
        ({"pool": nearhop.Pool(2, "rows")}, {}),
    ],
    ids=["sampled", "fewer devices"],
)
def test_fit_resumes(tmp_path, before, after):
    def fit(**options):
        model, graph = GCN(2, layers=1, input_dropout=0.3), demo_graph(communities=2)
        return nearhop.fit(model, graph, epochs=4, kernel="xla", **options)

    with pytest.raises(Stop):
        fit(**before, checkpoints=Checkpoints(tmp_path, seconds=0), on_epoch=stop_at(3))
    resumed, unbroken = fit(**after, checkpoints=Checkpoints(tmp_path, resume=True)), fit(**after)
    tolerance = 0 if before is after else 1e-4
    np.testing.assert_allclose(resumed.losses, unbroken.losses, rtol=tolerance)
    assert resumed.best_epoch == unbroken.best_epoch

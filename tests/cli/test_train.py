"""Training through the command, against the library called directly."""

import json
import os
import subprocess
from pathlib import Path

import jax
import numpy as np
import optax
import pytest
import yaml

import nearhop as library
from nearhop.cli.graphs import load_graph
from nearhop.cli.run_folder import open_run
from nearhop.data.transforms import normalize_rows
from nearhop.nn import SAGE


def test_a_run_matches_fit_and_reopens_from_anywhere(train, workspace, monkeypatch):
    outcome = train(
        "model=sage model.hidden=6 model.norm=batch model.heads=2 data.normalize=true seed=7 "
        "optimizer._target_=optax.sgd optimizer.lr=0.3 +optimizer.momentum=0.9 kernel=xla"
    )
    graph = normalize_rows(library.load("ring.npz"))
    model = SAGE(3, hidden=6, norm="batch")
    fitted = library.fit(
        model, graph, optimizer=optax.sgd(0.3, 0.9), epochs=3, seed=7, kernel="xla"
    )
    (result,), (folder,) = outcome.results, outcome.folders
    assert folder.parent == Path("outputs")
    np.testing.assert_allclose(result["losses"], fitted.losses, rtol=1e-5)
    for field in ("metric", "val_metric", "test_metric", "best_epoch", "parameters", "device"):
        assert result[field] == getattr(fitted, field)
    assert [result[key] for key in ("nodes", "edges", "kernel")] == [12, 24, "xla"]
    assert result["total_seconds"] > result["setup_seconds"] > 0
    for note in (*graph.notes, "Ignored model.heads=2: SAGE has no heads."):
        assert note in result["notes"] and note in outcome.out
    assert "epoch 3/3" in outcome.out and "\x1b" not in outcome.out and outcome.err == ""

    monkeypatch.chdir(workspace.parent)
    saved = open_run(workspace / folder)
    assert (saved.model, saved.features) == (model, 4)
    np.testing.assert_array_equal(load_graph(saved.data).x, graph.x)
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, atol=1e-6), saved.variables, fitted.variables
    )


@pytest.mark.parametrize(
    ("model", "parameters"),
    [("gat", 4 * 8 + 3 * 8 + 8 * 3 + 3 * 3), ("gatv2", 2 * 5 * 8 + 2 * 8 + 2 * 9 * 3 + 2 * 3)],
)
def test_attention_models_take_their_keys(train, model, parameters):
    outcome = train(f"model={model} model.hidden=8 model.heads=2 kernel=xla")
    assert outcome.results[0]["parameters"] == parameters
    assert open_run(outcome.folders[0]).model.heads == 2


def test_a_sweep_over_a_field_of_the_users_model(train):
    outcome = train("model._target_=own.Mixer -m +model.alpha=0.1,0.9 +model.hidden=7")
    models = [open_run(folder).model for folder in outcome.folders]
    assert [(m.alpha, m.hidden, m.outputs) for m in models] == [(0.1, 7, 3), (0.9, 7, 3)]
    first, second = outcome.results
    assert first["parameters"] == 5 * 7 + 8 * 3 and first["losses"] != second["losses"]


@pytest.mark.parametrize(
    ("line", "hidden"),
    [
        ("model._target_=own.Mixer ~model.heads", 5),
        ("--config-path conf model=sage", 64),
        ("-m model._target_=own.Mixer hydra.sweep.subdir=${hydra.job.override_dirname}", 5),
        ("model._target_=own.Mixer model.hidden=64", 64),
        ("model={_target_:own.Mixer,hidden:8}", 8),
        ("--config-dir conf experiment=wide", 64),
        ("model._target_=own.Mixer experiment=cora-gcn optimizer.l2=0", 16),
        ("model._target_=own.Mixer experiment=cora-gat", 5),
    ],
)
def test_the_users_defaults_hold_unless_a_key_is_set(train, workspace, line, hidden):
    (workspace / "conf/experiment").mkdir(parents=True)
    (workspace / "conf/experiment/wide.yaml").write_text(
        "# @package _global_\nmodel: {_target_: own.Mixer, hidden: 64}"
    )
    (workspace / "conf/model").mkdir()
    (workspace / "conf/model/sage.yaml").write_text("{_target_: own.Mixer, hidden: 64}")
    saved = open_run(train(line).folders[0])
    assert saved.model.hidden == hidden and callable(saved.model.activation)
    assert saved.config["model"]["hidden"] == hidden


def test_the_users_config_folder_and_loss(train, workspace):
    for name, text in {
        "model/mine": "_target_: own.Mixer\nactivation: {_target_: jax.nn.elu, _partial_: true}",
        "experiment/study": "# @package _global_\ndefaults: [{override /model: mine}]\n"
        "train: {loss: {_target_: own.shifted, shift: 1}}",
    }.items():
        (workspace / "conf" / name).parent.mkdir(parents=True)
        (workspace / "conf" / f"{name}.yaml").write_text(text)
    (result,) = train("--config-dir conf experiment=study train.loss.shift=2.5").results
    assert result["losses"] == [2.5] * 3
    assert result["parameters"] == 5 * 5 + 6 * 3


def test_a_run_records_its_origin_and_is_never_overwritten(train, workspace):
    def git(*words):
        identity = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
        command = ["git", *identity, "-c", "commit.gpgsign=false", *words]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    git("init"), git("add", "own.py"), git("commit", "-m", "Start")
    (workspace / "own.py").write_text("")
    assert train("hydra.run.dir=run").folders == [Path("run")]
    origin = json.loads(Path("run/environment.json").read_text())
    assert origin["git"] == {"commit": git("rev-parse", "HEAD"), "dirty": True}
    assert origin["packages"]["jax"] == jax.__version__

    before = {path: path.read_bytes() for path in Path("run").iterdir()}
    again = train("hydra.run.dir=run seed=1")
    assert again.status == 1 and "already has a run's files" in again.err
    assert {path: path.read_bytes() for path in Path("run").iterdir()} == before


def test_a_prepared_store_trains_like_its_source(nearhop, train, workspace):
    prepare = "prepare data.path=ring.npz out=store reorder=true"
    assert "12 nodes and 24 edges" in nearhop(prepare).out
    assert "overwrite=true" in nearhop(prepare).err
    assert nearhop(f"{prepare} overwrite=true").status == 0
    assert {path.name for path in workspace.iterdir()} == {"own.py", "ring.npz", "store"}
    stored, plain = nearhop("train data.path=store train.epochs=3").results + train().results
    np.testing.assert_allclose(stored["losses"], plain["losses"], rtol=1e-5)


@pytest.mark.skipif(not os.environ.get("NEARHOP_DATA"), reason="NEARHOP_DATA is unset")
def test_the_cora_recipe_learns(nearhop):
    outcome = nearhop("train experiment=cora-gcn")
    assert outcome.results[0]["parameters"] == 1434 * 16 + 17 * 7
    assert 0.79 < outcome.results[0]["test_metric"] < 0.85
    config = yaml.safe_load((outcome.folders[0] / "config.yaml").read_text())
    assert Path(config["data"]["root"]).is_absolute()


def test_a_store_of_a_file_with_no_split_stays_on_disk(nearhop, arrays):
    from nearhop import load

    np.savez("bare.npz", **{name: arrays[name] for name in ("edge_index", "x", "y")})
    assert nearhop("prepare data.path=bare.npz out=store").status == 0
    for seed in (0, 3):
        stored, read = (load(path, split_seed=seed) for path in ("store", "bare.npz"))
        np.testing.assert_array_equal(stored.train_mask, read.train_mask)
    line = "train data.path=store sampler=neighbor features=store prune=backward train.epochs=1"
    (result,) = nearhop(line).results
    assert (result["features_home"], result["prune"]) == ("store", "none")


def test_a_users_own_train_yaml_need_not_name_a_precision(train, workspace):
    ours = (Path(__file__).parents[2] / "conf/train.yaml").read_text()
    (workspace / "conf").mkdir()
    (workspace / "conf/train.yaml").write_text(ours.replace("\nprecision:", "\n# precision:"))
    (folder,) = train("--config-path conf kernel=xla model.layers=1").folders
    assert "precision: float32" in (folder / "config.yaml").read_text()

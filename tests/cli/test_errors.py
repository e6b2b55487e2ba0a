"""A user's mistake is one line on stderr and a non-zero status, and leaves nothing behind."""

import errno

import numpy as np
import pytest


def refused(outcome, *phrases):
    assert outcome.status == 1
    assert len(outcome.err.splitlines()) == 1, outcome.err
    assert all(phrase in outcome.err for phrase in phrases), outcome.err


@pytest.mark.parametrize(
    ("line", "phrase"),
    [
        ("trian", "did you mean train?"),
        ("train --epochs 3", "KEY=VALUE"),
        ("train cora", "KEY=VALUE"),
        ("train epochs=3", "did you mean train.epochs?"),
        ("train modle=gat", "did you mean model?"),
        ("train model.hiden=3", "did you mean model.hidden?"),
        ("train model.alpha=3", "+model.alpha=3"),
        ("train +foo=3", "no key 'foo'"),
        ("train +seed=3", "leave out the +"),
        ("train model=gta", "did you mean gat?"),
        ("train data=coraa", "did you mean cora?"),
        ("train experiment=cora_gcn", "did you mean cora-gcn?"),
        ("train model=null", "take a name"),
        ("train model=[gcn,gat]", "add -m"),
        ("train seed=1,2", "add -m"),
        ("train seed=${nope}", "'nope' not found"),
        ("train seed=1.5", "seed is 1.5; it must be a whole number"),
        ("train model.hidden=true", "model.hidden is True"),
        ("train model.dropout=1", "below 1"),
        ("train optimizer.lr=nan", "optimizer.lr is nan"),
        ("train optimizer=sgd", "optimizer._target_"),
        ("train kernel=fast", "auto, xla, jit"),
        ("train data=ring.npz", "data=file data.path="),
        ("train data=file", "add data.path="),
        ("train data=demo data.path=ring.npz", "add data=file"),
        ("train experiment=cora-gcn data.path=ring.npz", "add data=file"),
        ("train --config-path gone", "--config-path"),
        ("train data=file data.path=gone.npz", "gone.npz"),
        ("train --config-dir gone", "--config-dir"),
        ("train hydra.run.dir=ring.npz/run", "cannot use ring.npz/run"),
        ("train hydra.run.dir=a/b/c seed=-1", "seed is -1"),
        ("train model._target_=gone.Model", "the folder that has gone.py"),
        ("train model._target_=own.Mixr", "did you mean Mixer?"),
        ("train model._target_=nearhop.nm.GCN", "nearhop has no nm"),
        ("train model._target_=own.shifted", "flax.linen.Module"),
        ("train model._target_=nearhop.nn.GCNConv", "no field `outputs`"),
        ("train model._target_=own.Needy", "add +model.depth="),
        ("train model._target_=own.Mixer model.layers=2", "Mixer has no layers"),
        ("train model._target_=own.Mixer +model.alpah=2", "did you mean alpha?"),
        ("train +model.alpha=2", "GCN has no alpha"),
        ("train optimizer._target_=optax.adamm", "did you mean adam?"),
        ("train +optimizer.momentum=0.9", "adam has no momentum"),
        ("train train.loss._target_=own.shifted", "add +train.loss.shift="),
        ("train +train.loss.shift=1", "set train.loss._target_"),
        ("train -m model=gcn,gta", "did you mean gat?"),
        ("train -m seed=0,1 model.hiden=3", "did you mean model.hidden?"),
        ("train -m seed=0,1 data=file data.path=gone.npz", "2 runs failed"),
        ("prepare", "add out="),
        ("prepare out=store data.normalize=true", "when training"),
    ],
)
def test_a_bad_command_line(nearhop, workspace, line, phrase):
    refused(nearhop(line), phrase)
    assert {path.name for path in workspace.iterdir()} == {"own.py", "ring.npz"}


@pytest.mark.parametrize(
    ("name", "change", "phrase"),
    [
        ("edge_index", lambda edges: edges + 1, "names sender 12"),
        ("x", lambda x: np.where(x > 1.5, np.nan, x), "nan"),
        ("train_mask", np.zeros_like, "training set is empty"),
        ("y", lambda y: y * 10**9, "the label 2000000000"),
    ],
)
def test_a_bad_graph(train, workspace, arrays, name, change, phrase):
    np.savez("ring.npz", **arrays | {name: change(arrays[name])})
    refused(train(), phrase)
    assert not (workspace / "outputs").exists()


def test_a_truncated_file(train, workspace):
    file = workspace / "ring.npz"
    file.write_bytes(file.read_bytes()[:600])
    refused(train(), "ring.npz")


@pytest.mark.parametrize(
    ("group", "text", "phrase"),
    [
        ("model", "_target_: [own", "not valid YAML"),
        ("model", "_target_: own.Mixer\nlayers: 2", "Mixer has no layers"),
        ("experiment", "seed: 1", "@package _global_"),
    ],
)
def test_a_bad_config_file(train, workspace, group, text, phrase):
    (workspace / "conf" / group).mkdir(parents=True)
    (workspace / "conf" / group / "mine.yaml").write_text(text)
    refused(train(f"--config-dir conf {group}=mine"), phrase)


def test_a_standard_key_that_the_users_file_lacks_needs_a_plus(train, workspace):
    (workspace / "conf/model").mkdir(parents=True)
    (workspace / "conf/model/mine.yaml").write_text("_target_: own.Mixer\nalpha: 0.1")
    outcome = train("--config-dir conf model=mine model.hidden=3")
    refused(outcome, "+model.hidden=3")
    assert "did you mean" not in outcome.err


def test_a_file_named_like_ours_is_refused_or_put_first(train, workspace):
    (workspace / "conf/model").mkdir(parents=True)
    (workspace / "conf/model/sage.yaml").write_text("_target_: own.Mixer\noutputs: ???")
    refused(train("--config-dir conf model=sage"), "sage.yaml is hidden")
    assert "Mixer(outputs=3, alpha=0.5, hidden=5)" in train("--config-path conf model=sage").out


def test_a_sweep_on_a_full_disk(train, monkeypatch):
    def save(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("omegaconf.OmegaConf.save", save)
    refused(train("-m seed=0,1"), "No space left", "hydra.sweep.dir")


def test_a_failed_start_keeps_the_folders_that_were_there(train, workspace):
    (workspace / "mine/run").mkdir(parents=True)
    refused(train("hydra.run.dir=mine/run optimizer.l2=1 optimizer.l2_modules=[conv0]"), "conv_0?")
    assert list((workspace / "mine/run").iterdir()) == []


def test_a_sweep_goes_on_past_a_run_that_diverges(train, workspace):
    outcome = train("-m optimizer.lr=1e30,0.01 hydra.sweep.dir=sweep")
    refused(outcome, "run 0", "optimizer.lr=1e+30", "diverged")
    assert "diverged" in (workspace / "sweep/0/error.txt").read_text()
    assert [path.parent.name for path in workspace.glob("sweep/*/result.json")] == ["1"]


@pytest.mark.parametrize(
    ("target", "phrase"),
    [("own.Faulty", "OSError: a fault in the model"), ("broken.Model", "No module named 'absent'")],
)
def test_a_fault_in_the_users_code_keeps_its_traceback(train, workspace, target, phrase):
    (workspace / "broken.py").write_text("import absent")
    outcome = train(f"model._target_={target}")
    assert outcome.status == 1
    assert phrase in outcome.err and f'{target.partition(".")[0]}.py", line' in outcome.err
    assert not (workspace / "outputs").exists()

"""`nearhop predict`, against a dense GCN in NumPy."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from manual import blocks, commands, run, text

from nearhop.cli.commands.predict import Config
from nearhop.cli.run_folder import open_run
from nearhop.cli.typed import keys_of
from nearhop.training import inference

_RUNS = {}


@pytest.fixture
def predict(nearhop, train, workspace, tmp_path_factory):
    """`nearhop predict` with the run `run`, trained once, on normalised features."""
    if not _RUNS:
        _RUNS["gcn"] = tmp_path_factory.mktemp("trained")
        graph = shutil.copy("ring.npz", _RUNS["gcn"])
        assert train(
            f"data.path={graph} data.normalize=true hydra.run.dir={_RUNS['gcn']}/run"
        ).folders
    shutil.copytree(_RUNS["gcn"] / "run", "run")
    return lambda line="": nearhop(f"predict run=run out=out.csv {line}")


def dense(arrays, normalize=True):
    """The hidden rows and the outputs."""
    x, params = arrays["x"].astype(np.float64), open_run(Path("run")).variables["params"]
    a = np.eye(len(x))
    a[arrays["edge_index"][1], arrays["edge_index"][0]] = 1
    a /= np.sqrt(np.outer(a.sum(1), a.sum(1)))

    def conv(name, rows):
        return a @ rows @ params[name]["linear"]["kernel"] + params[name]["bias"]

    hidden = conv("conv_0", x / x.sum(1, keepdims=True) if normalize else x).clip(0)
    return hidden, conv("conv_1", hidden)


def check_table(outcome, outputs, prefix="probability", values=None):
    assert outcome.folders == [Path("out.csv")]
    if values is None:
        values = np.exp(outputs) / np.exp(outputs).sum(1, keepdims=True)
    names = ["id", "prediction", *(f"{prefix}_{i}" for i in range(values.shape[1]))]
    assert Path("out.csv").read_text().partition("\n")[0] == ",".join(names)
    expected = np.c_[np.arange(len(outputs)), outputs.argmax(1), values]
    np.testing.assert_allclose(
        np.loadtxt("out.csv", delimiter=",", skiprows=1), expected, atol=1e-5
    )


def test_the_runs_own_graph_and_each_kind_of_column(predict, arrays):
    before, (hidden, outputs) = set(Path().rglob("*")), dense(arrays)
    check_table(predict(), outputs)
    check_table(predict("columns=embeddings"), outputs, "embedding", hidden)
    check_table(predict("columns=outputs"), outputs, "output", outputs)
    check_table(predict("columns=none"), outputs, values=outputs[:, :0])
    check_table(predict("data.normalize=false"), dense(arrays, normalize=False)[1])
    assert set(Path().rglob("*")) == before | {Path("out.csv")}


@pytest.mark.parametrize("words", ["data.path=new.npz", "data=file data.path=store chunk=100"])
def test_another_graph_gets_the_runs_preprocessing(predict, nearhop, words):
    rng = np.random.default_rng(0)
    new = {"edge_index": np.argwhere(np.triu(rng.random((30, 30)) < 0.2, 1)).T}
    np.savez("new.npz", **new, x=(x := rng.random((30, 4), np.float32)))
    assert nearhop("prepare data=file data.path=new.npz out=store reorder=true").folders
    check_table(predict(words), dense(new | {"x": x})[1])
    assert not os.path.exists("outputs")


def test_a_model_without_layers_is_evaluated_whole(predict, train):
    assert train("model._target_=own.Mixer hydra.run.dir=mixer").folders
    assert "whole graph at once" in predict("run=mixer").out
    assert len(Path("out.csv").read_text().splitlines()) == 13


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("run=absent", "there is no folder"),
        ("run=unfinished", "has no result.json"),
        ("run=sweep", "folder of runs.* run=.*sweep/0"),
        ("data=demo", r"demo has \d+ features .* width of 4"),
        ("data.path=bare.npz", "has no features"),
        ("data=file", "add data.path"),
        ("data=demo data.path=ring.npz", "add data=file"),
        ("data.path=cut", "senders.npy.*truncated"),
        ("out=run/result.json", "end it in .csv or .parquet"),
        ("out=link.csv", "result.json is not the name of a table"),
        ("out=ring.npz/out.csv", "cannot write"),
        ("out=folder.csv", "not a regular file"),
        ("data.path=out.csv", "would change the input"),
        ("data.path=cut out=cut/out.csv", "would change the input"),
        ("columns=all", "must be one of"),
    ],
)
def test_a_mistake_is_one_line_before_any_inference(
    predict, nearhop, arrays, monkeypatch, words, cause
):
    monkeypatch.delattr(inference, "_check_source")
    shutil.copytree("run", "sweep/0")
    shutil.copytree("run", "unfinished", ignore=shutil.ignore_patterns("result.json"))
    os.mkdir("folder.csv")
    os.symlink("run/result.json", "link.csv")
    np.savez("bare.npz", edge_index=arrays["edge_index"])
    Path("out.csv").write_text("earlier")
    if "cut" in words:
        nearhop("prepare data=file data.path=ring.npz out=cut")
        os.truncate("cut/senders.npy", 140)
    before, outcome = set(Path().rglob("*")), predict(words)
    assert outcome.status == 1 and re.fullmatch(f"nearhop: .*{cause}.*\n", outcome.err)
    assert (set(Path().rglob("*")), Path("out.csv").read_text()) == (before, "earlier")


def test_the_manual_names_every_key_and_its_examples_run(nearhop, workspace):
    page = text("inference")
    assert all(f"`{key}`" in page for key in keys_of(Config) if not key.startswith("data."))
    for name in ("graph.npz", "large.npz"):
        shutil.copy("ring.npz", name)
    for line in commands("inference"):
        quick = " train.epochs=2" * line.startswith("train")
        assert nearhop(line + quick).folders
    assert run(*blocks("inference"))["classes"].shape == (12,)


def test_a_link_run_lists_new_links_and_scores_pairs_alike(nearhop, train):
    train("task=link task.val=0.2 task.test=0.2 kernel=xla model.layers=1 hydra.run.dir=links")
    assert nearhop("predict run=links out=best.csv").status == 0
    best = np.loadtxt("best.csv", delimiter=",", skiprows=1, usecols=(0, 1, 2), quotechar='"')
    assert not np.isin((best[:, 0] - best[:, 1]) % 12, [0, 1, 11]).any()
    np.savetxt("pairs.csv", best[:, :2], "%d", ",", header="source,target", comments="")
    assert nearhop("predict run=links pairs=pairs.csv out=scores.csv").status == 0
    scores = np.loadtxt("scores.csv", delimiter=",", skiprows=1, quotechar='"')
    np.testing.assert_allclose(scores, best, rtol=1e-5)

"""`nearhop profile`, and the commands on its page."""

import json
import subprocess
import sys

import pytest
from manual import commands

from nearhop.profiling import measure
from nearhop.profiling.files import FILES
from nearhop.profiling.roofline import Roofline

QUICK = "data=file data.path=ring.npz profile.seconds=0"


@pytest.fixture(autouse=True)
def known_roofs(monkeypatch):
    monkeypatch.setattr(measure, "measure_roofline", lambda: Roofline(1e11, {2**18: 5e10}))


@pytest.mark.parametrize("line", commands("profiling"))
def test_example(nearhop, line):
    outcome = nearhop(f"{line} {QUICK}")
    (folder,) = outcome.folders
    assert {file.name for file in folder.iterdir()} == {*FILES, "config.yaml", "environment.json"}
    record = json.loads((folder / "profile.json").read_text())
    assert record["bottleneck"] in outcome.out
    assert ("optimizer" in record["stages"]) == ("inference" not in line)
    for view in (record["stages"].values(), record["classes"].values(), record["kernels"]):
        assert sum(cost["seconds"] for cost in view) == pytest.approx(record["seconds"])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("profile.mode=test", "one of training, inference"),
        ("profile.seconds=-1", "0 or more"),
        ("hydra.run.dir=.", "not empty"),
        ("pool.cluster=slurm", "one process"),
    ],
)
def test_refusals(nearhop, keys, message):
    outcome = nearhop(f"profile {QUICK} {keys}")
    assert (outcome.status, outcome.err.count("\n")) == (1, 1)
    assert message in outcome.err


def test_a_second_profile_still_sees_the_kernels(workspace):
    for folder in ("first", "second"):
        words = [*QUICK.split(), "kernel=xla", "model.layers=1", f"hydra.run.dir={folder}"]
        subprocess.run([sys.executable, "-m", "nearhop.cli", "profile", *words], check=True)
    stages = json.loads((workspace / "second/profile.json").read_text())["stages"]
    assert {"feature_projection", "optimizer"} <= set(stages)

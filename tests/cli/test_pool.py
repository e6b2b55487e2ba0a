"""The `pool` keys, the projection, and the one-process examples in docs/pool.md."""

import json
import re
import subprocess
import sys

import pytest
from manual import commands

from nearhop.data.store import open_store

QUICK = "kernel=xla prune=none model.layers=1 train.epochs=2"


def example(start):
    (line,) = (one for one in commands("pool") if re.match(start, one))
    return line


def test_a_stored_partition_is_the_one_that_a_run_uses(nearhop, workspace, monkeypatch):
    assert nearhop(example("prepare") + " data.path=ring.npz").status == 0
    owners = open_store("store").owners(4, "metis")
    monkeypatch.setattr("nearhop.pool.holding.partition", None)
    (result,) = nearhop(f"{example('train data.path=store pool.devices=4')} {QUICK}").results
    assert result["nodes_per_device"] == [list(owners).count(device) for device in range(4)]


def test_each_run_of_a_sweep_gets_its_own_number_of_cpu_devices(workspace):
    (workspace / "counting.py").write_text(
        "import jax\ndef loss(outputs, labels):\n    return jax.device_count() + 0 * outputs[:, 0]"
    )
    words = (
        f"{example('train -m pool')} {QUICK} data.path=ring.npz train.loss._target_=counting.loss"
    )
    command = [sys.executable, "-m", "nearhop.cli", *words.split()]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    results = [json.loads(f.read_text()) for f in sorted(workspace.glob("outputs/*/*/result.json"))]
    assert [result["losses"][0] for result in results] == pytest.approx([1, 2])


@pytest.mark.parametrize("exchange", ["auto", "p3"])
def test_a_projection_counts_what_a_run_sends(nearhop, exchange):
    settings = f"{QUICK} model.layers=2 data.path=ring.npz pool.exchange={exchange}"
    outcome = nearhop(f"{example('project')} {settings} sizes=[4]")
    assert "A projection, not a measurement" in outcome.out, outcome.err
    (point,) = json.loads((outcome.folders[0] / "projection.json").read_text())["projections"]
    (result,) = nearhop(f"{example('train pool.devices=4')} {settings}").results
    for field in ("exchanged_bytes_per_epoch", "allreduce_bytes_per_epoch", "load_balance"):
        assert point[field] == result[field] > 0
    assert point["epoch_seconds"] > point["network_seconds"] > 2 * 30e-6


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("sizes=[1]", "from 2 to 1024"),
        ("pool.devices=2", "sizes=[2,8,64]"),
        ("sampler=neighbor", "leave out sampler"),
        ("fabric.gigabits=0", "above 0"),
    ],
)
def test_what_cannot_be_projected_is_named(nearhop, words, message):
    assert message in nearhop(f"project {words}").err

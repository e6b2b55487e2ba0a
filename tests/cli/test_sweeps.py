"""What the runs of a sweep share, and Hydra's other launchers and sweeper."""

import json
import os
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml

from nearhop.cli import events, experiment
from nearhop.training import ways

QUICK = "kernel=xla model.layers=1 model.input_dropout=0.3 hydra.sweep.dir=sweep"


def result(number):
    return json.loads(Path(f"sweep/{number}/result.json").read_text())


def counted(monkeypatch, module, name):
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *a, **k: calls.append(a) or function(*a, **k))
    return calls


def test_seeds_share_the_graph_and_the_compiled_step_but_no_state(train, monkeypatch):
    reads = counted(monkeypatch, experiment, "open_graph")
    compilations = counted(monkeypatch, ways, "get_ready")
    swept = train(f"{QUICK} -m optimizer.lr=0.01,0.1 seed=0,1").results
    assert (len(reads), len(compilations)) == (1, 2)
    assert len({tuple(run["losses"]) for run in swept}) == 4
    (alone,) = train(f"{QUICK} optimizer.lr=0.1 seed=1").results
    assert (swept[3]["losses"], swept[3]["data_fingerprint"]) == (
        alone["losses"],
        alone["data_fingerprint"],
    )
    assert len(reads) == 2


def test_events_hold_the_curves(train):
    from tensorboardX.proto.event_pb2 import Event

    outcome = train(f"{QUICK} train.eval_every=2")
    data, found = (outcome.folders[0] / events.FILE).read_bytes(), {}
    while data:  # A record is its length, a checksum, an event and a checksum.
        (size,) = struct.unpack_from("<Q", data)
        event, data = Event.FromString(data[12 : 12 + size]), data[16 + size :]
        for value in event.summary.value:
            found.setdefault(value.tag, {})[event.step] = value.simple_value
    (run,) = outcome.results
    assert found["train/loss"] == dict(enumerate(run["losses"], 1))
    expected = {epoch: np.float32(run["val_metrics"][epoch - 1]) for epoch in (2, 3)}
    assert found["validation/accuracy"] == expected and run["val_metrics"][0] is None
    assert found["test/accuracy"] == {run["best_epoch"]: np.float32(run["test_metric"])}


def test_optuna_maximises_and_goes_on_past_a_failed_trial(train):
    pytest.importorskip("hydra_plugins.hydra_optuna_sweeper")
    search = "hydra/sweeper=optuna hydra/sweeper/sampler=grid hydra.sweeper.n_jobs=1"
    outcome = train(f"{QUICK} -m {search} 'optimizer.lr=choice(-1,0,0.5)'")
    assert outcome.status == 1 and "optimizer.lr is -1" in outcome.err
    scores = [json.loads(p.read_text())["val_metric"] for p in Path().glob("sweep/*/result.json")]
    best = yaml.safe_load(Path("sweep/optimization_results.yaml").read_text())["best_value"]
    assert len(scores) == 2 and best == max(scores) > min(scores)
    assert f"best validation metric: {best:.4f}" in outcome.out


@pytest.mark.parametrize(
    ("plugin", "choice"),
    [("joblib", "joblib hydra.launcher.n_jobs=2"), ("submitit", "submitit_local")],
)
def test_a_launcher_keeps_the_good_run_and_names_the_failed_one(workspace, plugin, choice):
    pytest.importorskip(f"hydra_plugins.hydra_{plugin}_launcher")
    line = "train -m data.path=ring.npz train.epochs=2 kernel=xla hydra.sweep.dir=sweep"
    line += f" hydra/launcher={choice} model._target_=own.Mixer seed=-1,1"
    command = [sys.executable, "-m", "nearhop.cli", *line.split()]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1 and done.stderr.count("\n") == 1 and "seed is -1" in done.stderr
    assert len(result(1)["losses"]) == 2 and "1 of 2 runs finished" in done.stdout


def test_workers_take_free_gpus_before_they_share_one(tmp_path, monkeypatch):
    """Each call stands for another worker, on a host whose nvidia-smi lists three GPUs."""
    from nearhop.cli import accelerators

    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\nprintf '0\\n1\\n2\\n'")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setattr(accelerators, "_locks", [])

    def worker(wanted, **variables):
        own = {"PATH": str(tmp_path), "NEARHOP_CACHE": str(tmp_path), **variables}
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", own)
            return accelerators.take_gpus.__wrapped__(wanted), own.get("CUDA_VISIBLE_DEVICES")

    assert worker(1, CUDA_VISIBLE_DEVICES="2") == (None, "2")
    assert worker(1, CUDA_VISIBLE_DEVICES="1,2") == ("on GPU 1", "1")
    assert worker(2) == ("on GPU 0,2", "0,2")
    assert worker(1) == ("on GPU 0, shared because none is free", "0")
    accelerators._locks[0].release()
    assert worker(1) == ("on GPU 1", "1")

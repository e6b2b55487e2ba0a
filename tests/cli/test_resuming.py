"""`resume=DIR`, against a run that was never stopped."""

import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock

from nearhop.cli import events

# Stopped by SIGTERM after two of four epochs on the ring. Every later version must resume it.
STOPPED = Path(__file__).parent / "run-v1-stopped"
QUICK = "kernel=xla model.layers=1 model.input_dropout=0.3"


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def outcome(folder):
    result = json.loads(Path(folder, "result.json").read_text())
    kept = [result[key] for key in ("losses", "val_metrics", "best_epoch", "test_metric")]
    return kept, Path(folder, "variables.msgpack").read_bytes()


@pytest.fixture
def stopped(workspace):
    return shutil.copytree(STOPPED, workspace / "a run (1)")


@pytest.fixture
def resume(nearhop, stopped):
    return lambda line="": nearhop(f"train 'resume={stopped.name}' {line}")


def test_a_run_of_version_1_resumes_on_a_moved_graph_and_can_be_lengthened(resume, train, stopped):
    (unbroken,) = train(f"{QUICK} train.epochs=6").results
    Path("ring.npz").rename("moved.npz")
    first = resume("data.path=moved.npz prune=none")
    assert first.folders == [Path(stopped.name)] and "resumed after epoch 2" in first.out
    np.testing.assert_allclose(first.results[0]["losses"], unbroken["losses"][:4], rtol=1e-5)

    before = contents(stopped)
    assert "already finished" in resume("data.path=moved.npz").out
    assert contents(stopped) == before
    (longer,) = resume("data.path=moved.npz train.epochs=6").results
    np.testing.assert_allclose(longer["losses"], unbroken["losses"], rtol=1e-5)
    assert longer["restored_epochs"] == 2 and "epochs: 6" in (stopped / "config.yaml").read_text()


@pytest.mark.parametrize(
    ("line", "phrase"),
    [
        ("optimizer.lr=0.5", "optimizer.lr=0.01, not 0.5"),
        ("+optimizer.b1=0.5", "optimizer.b1=None, not 0.5"),
        ("seed=1", "seed=0, not 1"),
        ("precision=bfloat16", "precision=float32, not bfloat16"),
        ("model=sage", "nearhop.nn.GCN, not nearhop.nn.SAGE"),
        ("train.epochs=3", "that or more"),
        ("data.path=other.npz", "the data has changed"),
        ("data.path=gone.npz", "gone.npz"),
        ("-m", "leave out -m"),
    ],
)
def test_a_refused_resume_changes_nothing(resume, stopped, arrays, line, phrase):
    np.savez("other.npz", **arrays | {"x": arrays["x"] + 1})
    before, refused = contents(stopped), resume(line)
    assert refused.status == 1 and phrase in refused.err and refused.err.count("\n") == 1
    assert contents(stopped) == before


def test_a_schedule_cannot_be_stretched(resume, stopped):
    config = stopped / "config.yaml"
    config.write_text(config.read_text().replace("schedule: constant", "schedule: cosine"))
    assert "spans train.epochs=4" in resume("optimizer.schedule=cosine train.epochs=9").err


def test_a_folder_that_is_in_use_stopped_or_empty(resume, train, nearhop, stopped, workspace):
    with FileLock(stopped / ".nearhop-lock"):
        assert "another process is training" in resume().err
    assert "go on with resume=" in train(f"\"hydra.run.dir='{stopped}'\"").err
    for name in ("gone", "."):
        assert "has no run to resume" in nearhop(f"train resume={name}").err
    assert not (workspace / "gone").exists()


def test_sigterm_ends_a_sweep_which_then_goes_on_to_the_same_bits(train, nearhop, monkeypatch):
    line, writer, seen = f"{QUICK} -m 'seed=range(3)'", events.time.time, []

    def at_each_event():
        seen.append(None)
        if len(seen) == 8:  # The first run has five events, so this is epoch 2 of the second.
            signal.raise_signal(signal.SIGTERM)
        return writer()

    train(f"{line} hydra.sweep.dir=unbroken")
    with monkeypatch.context() as patch:
        patch.setattr(events, "time", type("Clock", (), {"time": at_each_event, "monotonic": int}))
        broken = train(f"{line} hydra.sweep.dir=sweep")
    assert broken.status == 143 and "nearhop train resume=sweep\n" in broken.out
    assert Path("sweep/1/checkpoints/epoch-2").is_dir() and not Path("sweep/2").exists()
    assert "sweep/1 (" in nearhop("report run=sweep plots=false").out

    assert [r["restored_epochs"] for r in nearhop("train resume=sweep").results] == [0, 2, 0]
    assert all(outcome(f"sweep/{n}") == outcome(f"unbroken/{n}") for n in range(3))
    assert nearhop("train resume=sweep/1").folders == [Path("sweep/1")]


def test_sigkill_in_the_middle_of_saving(nearhop, workspace):
    line = f"train data.path=ring.npz {QUICK} train.epochs=40"
    command = [sys.executable, "-m", "nearhop.cli", *line.split()]
    with subprocess.Popen([*command, "hydra.run.dir=killed", "checkpoint.seconds=0"]) as child:
        while child.poll() is None and not any(workspace.glob("killed/*/epoch-[3-9]*-tmp*")):
            time.sleep(0.001)
        child.kill()
    (result,) = nearhop("train resume=killed checkpoint.seconds=60").results
    assert 2 <= result["restored_epochs"] < 40
    np.testing.assert_allclose(result["losses"], nearhop(line).results[0]["losses"], rtol=1e-4)

"""The GPU check's own logic, on the CPU."""

import json
import os
import sys
import time

import numpy as np
import pytest
from bench.graphs import generate, write_graph
from gpu_check import __main__ as check
from gpu_check import own_cells, problems, report, stage
from kernels.gpu_emulator import Driver, emulated

from nearhop.kernels.backends import cuda, verdict

FAILED = {"status": "failed", "detail": "it broke"}


@pytest.fixture
def outcome():
    """The stages and the results of a check in which all went well."""
    card = {"name": "A card", "cuda": True, "bytes_per_second": 2e12, "versions": "jax 1"}
    timed = {"seconds": 1e-3, "bytes_per_second": 1e12}
    stages = {name: {"summary": "9 passed"} for name in ("suite", "training", "timings", "peers")}
    return stages, {
        "machine": {"card": card},
        "losses: GCN": {"generated": {"difference": "1e-07"}, "kernel=xla": {"difference": "0"}},
        "epoch: a": {"generated": timed, "kernel=xla": {"seconds": 2e-3}},
        "epoch: b": {"generated": timed, "kernel=xla": {"seconds": 8e-3}, "PyG": FAILED},
        "aggregate: a": {"generated": timed, "counter": timed, "segment ops": {"seconds": 3e-3}},
        "attention: a": {"generated": timed, "kernel=xla": FAILED | {"status": "out of memory"}},
    }


def test_a_good_run_passes_whatever_becomes_of_the_peers(outcome):
    outcome[0]["peers"] = FAILED
    assert report.judge(*outcome) == (True, pytest.approx(4))
    text = report.markdown(*outcome, rehearse=False)
    assert text.startswith("# GPU check on A card: passed")
    assert "| a | 1.00 | 50.0 |  | 1.00 |  | 3.00 | 3.00x |" in text
    assert "- epoch: b, PyG: it broke" in text


@pytest.mark.parametrize(
    "where",
    [
        ("suite",),
        ("timings",),
        ("losses: GCN", "kernel=xla"),
        ("aggregate: a", "counter"),
        ("attention: a", "kernel=xla"),
        ("epoch: a", "generated"),
    ],
    ids=" ".join,
)
def test_any_failure_of_our_own_fails_the_check(outcome, where):
    stages, results = outcome
    (results[where[0]] if where[1:] else stages)[where[-1]] = FAILED
    assert "A card: FAILED" in report.markdown(stages, results, rehearse=False)


def test_a_run_that_measured_nothing_fails(outcome):
    assert report.judge(outcome[0], {"machine": outcome[1]["machine"]}) == (False, None)


def test_a_stage_that_fails_or_hangs_is_reported(tmp_path):
    def run(code, seconds):
        command = [sys.executable, "-c", code]
        return check.run(command, dict(os.environ), tmp_path / "log", time.monotonic() + seconds)

    assert run("raise SystemExit('no luck')", 60)["detail"].startswith("no luck")
    assert "deadline" in run("import time; time.sleep(600)", 0)["detail"]
    assert check.END < 8 * 60


def test_wrong_answers_are_noticed(tmp_path):
    write_graph("tiny", 0, str(path := tmp_path / "tiny.npz"))
    with pytest.raises(AssertionError, match="is wrong"):
        problems.check_answer(np.zeros((2000, 4)), path, problems.AGGREGATE, 4)
    for losses in ([1, 1.001], [1, np.nan]):
        result = stage.attempt(lambda x=losses: own_cells.compare_losses(np.array(x), np.ones(2)))
        assert result["status"] == "failed"


def test_every_model_trains_on_emulated_lanes_as_on_the_cpu(monkeypatch):
    monkeypatch.setattr(own_cells, "demo_graph", lambda: generate(0, 60, 300, 8, 4, 0.5))
    with emulated(driver := Driver()):
        for row, cell, measure in own_cells.training("", tiny=False):
            if cell == report.GENERATED:
                driver.launches.clear()
                assert measure() and driver.launches, row


def test_the_verdict_reaches_auto(monkeypatch, tmp_path):
    monkeypatch.setenv("NEARHOP_CACHE", str(tmp_path))
    monkeypatch.setattr(cuda, "cards", lambda: ["A card"])
    stage.record(own_cells.record("", False, passed=True, speedup=2.0), tmp_path / "results")
    assert verdict.prefers_generated("A card")


@pytest.mark.thorough
def test_a_rehearsal_runs_every_stage_and_records_no_verdict(monkeypatch, tmp_path):
    monkeypatch.setenv("NEARHOP_CACHE", str(tmp_path / "cache"))
    assert check.check(tmp_path, tmp_path, rehearse=True)
    results = json.loads((tmp_path / "gpu-check.json").read_text())["results"]
    assert results["aggregate: tiny, width 16"]["cuSPARSE in JAX"]["seconds"] > 0
    assert results["pruned epoch: tiny, GCN 2 x 64"]["backward"]["seconds"] > 0
    assert results["pruned aggregation: tiny, GCN 2 x 64"]["prepared"]["seconds"] > 0
    assert float(results["losses: GCN, a pool of 2, auto"]["generated"]["difference"]) < 2e-4
    assert results["caches: tiny, SAGE 2 x 64"]["hybrid"]["seconds"] > 0
    assert results["profile: HAN"]["profiled"]["seconds"] > 0
    assert "rehearsal" in (tmp_path / "gpu-check.md").read_text()
    assert not (tmp_path / "cache/gpu-check").exists()

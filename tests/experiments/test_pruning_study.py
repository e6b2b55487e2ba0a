"""The pruning study, on a corner of its sweep."""

import json
import subprocess
import sys

import numpy as np
import pruning_study
import pytest
from bench.drivers.pruning import backward_aggregation
from manual import commands
from paths.tangle import NODES, TARGETS, tangle

import nearhop


def test_the_sweep_becomes_a_table_and_a_plot(tmp_path):
    words = "data.communities=2 data.train_fraction=0.05 model.layers=1 prune=backward"
    command = [sys.executable, "-m", "nearhop.cli", *commands("pruning")[0].split()]
    subprocess.run([*command, *words.split(), "hydra.sweep.dir=sweep"], cwd=tmp_path, check=True)
    points, title = pruning_study.report(tmp_path / "sweep")
    assert [(p.label_rate, p.paths) for p in points] == [(0.05, "on_the_fly"), (0.05, "prepared")]
    result = json.loads((tmp_path / "sweep/0/result.json").read_text())
    assert (result["nodes"], points[1].epoch) == (200, 1000 * result["epoch_seconds"])
    assert "| 1 | 5% | backward | prepared |" in (tmp_path / "sweep/pruning.md").read_text()
    pruning_study.plot(points, title, tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("way", [("none", "prepared", False), ("backward", "on_the_fly", True)])
def test_what_is_timed_is_the_backward_pass_of_a_gcn(way):
    graph, cotangent = tangle(), np.random.default_rng(0).standard_normal((NODES, 4), np.float32)
    matrix = np.zeros((NODES, NODES))
    np.add.at(matrix, (graph.receivers, graph.senders), 1)
    matrix += np.diag(matrix.diagonal() == 0)
    matrix /= np.sqrt(np.outer(matrix.sum(1), matrix.sum(1)))
    rows = slice(None) if way[0] == "none" else TARGETS
    block = nearhop.adjacency(graph.senders, graph.receivers, NODES)
    (found,) = backward_aggregation(block, TARGETS, [4], *way).step()
    np.testing.assert_allclose(found, matrix[rows].T @ cotangent[rows], atol=1e-5)

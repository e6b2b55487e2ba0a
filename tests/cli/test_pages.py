"""The examples in the pages on your own graph, sweeps, sampling, typed graphs and the pool."""

import csv
import re
from pathlib import Path

import numpy as np
import pytest


def blocks(page, language):
    text = (Path(__file__).parents[2] / f"docs/{page}.md").read_text()
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def commands(page):
    return [line.removeprefix("nearhop ") for line in "".join(blocks(page, "sh")).splitlines()]


def names_of(page):
    names = {"__name__": __name__}
    exec("".join(blocks(page, "python")), names)
    return names


def test_your_own_graph(nearhop, workspace):
    for name, text in zip(("edges.csv", "nodes.csv"), blocks("your-graph", "csv"), strict=True):
        (workspace / name).write_text(text)
    for line in commands("your-graph"):
        outcome = nearhop(line + " train.epochs=3" * line.startswith("train"))
        assert outcome.status == 0, outcome.err
    _, *rows = csv.reader((workspace / "predictions.csv").read_text().splitlines())
    assert [row[0] for row in rows[:4]] == ["ada", "bo", "cy", "di"]
    assert {row[1] for row in rows} <= {"maths", "biology"}
    assert "tabular" in (workspace / "sweep/report.tex").read_text()


def test_sweeps(nearhop, workspace):
    sweep, report, resume = commands("sweeps")
    assert len(nearhop(f"{sweep} data.path=ring.npz train.epochs=2 model.layers=1").results) == 8
    assert nearhop(report).status == 0
    assert len((workspace / "sweep/report-settings.csv").read_text().splitlines()) == 1 + 4
    assert nearhop(resume).status == 0


@pytest.mark.parametrize("line", commands("sampling"), ids=["plain", "cached"])
def test_sampling_commands(nearhop, line):
    (result,) = nearhop(f"{line} train.epochs=2").results
    assert (result["cache"] == "hybrid") == ("hybrid" in line)


def test_sampling_from_python():
    page = names_of("sampling")
    assert page["result"].test_metric > 0.5
    assert page["places"].tolist() == [2, -1, 0]
    np.testing.assert_array_equal(page["features"], page["graph"].x[[1, 5, 8]])


def test_a_typed_graph():
    assert names_of("heterogeneous")["result"].val_metric > 0.8


def test_the_pool_as_a_library():
    page = names_of("pool-library")
    graph, wanted = page["graph"], page["wanted"]
    sums = np.zeros_like(graph.x)
    np.add.at(sums, graph.receivers, graph.x[graph.senders])
    means = sums / np.bincount(graph.receivers, minlength=len(sums)).clip(1)[:, None]
    np.testing.assert_allclose(page["means"], means, atol=1e-5)
    np.testing.assert_allclose(page["again"], means, atol=1e-5)
    np.testing.assert_array_equal(page["rows"], graph.x[wanted] * (wanted >= 0)[..., None])

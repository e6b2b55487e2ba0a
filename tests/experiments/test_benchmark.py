"""The benchmark's runner and tables, on cells with known figures."""

import json
import re
from functools import partial

import pytest
from bench.drivers import whole_run
from bench.graphs import FURTHER_SHAPES
from bench.launcher import Launcher
from bench.measure import Work
from bench.runner import run_suite
from bench.suites import epoch, scaling, whole, wide
from bench.table import Ratio, Row, Table, Value, markdown

COLUMNS = [Value("nearhop"), Value("A"), Value("B"), Ratio("ratio", ["A", "B"])]


@pytest.fixture
def launcher(tmp_path):
    return Launcher(peers=tmp_path / "peers", graphs=tmp_path / "graphs")


def row(label, **cells):
    return Row(label, {k: v if callable(v) else partial(dict, seconds=v) for k, v in cells.items()})


def run(launcher, rows, only=""):
    out = launcher.graphs.parent
    failures = run_suite("s", [Table("T", "", rows, COLUMNS)], launcher, re.compile(only), out)
    return failures, (out / "s.md").read_text(), json.loads((out / "s.json").read_text())


def test_ratios_take_the_best_peer_and_have_a_geometric_mean(launcher):
    in_a_process = partial(launcher.call, "builtins:dict", seconds=0.5)
    rows = [
        row("one", nearhop=in_a_process, A=1.0, B=3.0),
        row("two", nearhop=0.25, A=9.0, B=2.0),
        row("no peers", nearhop=1.0),
    ]
    failures, text, record = run(launcher, rows)
    assert failures == 0
    assert record["tables"]["T"]["ratio"]["ratios"] == {"one": 2, "two": 8}
    assert "| one | 500 | 1,000 | 3,000 | 2.00x |" in text
    assert "| geometric mean |  |  |  | 4.00x |" in text
    assert "| least |  |  |  | 2.00x |" in text
    assert record["machine"]["cpu"] in text


def test_a_missing_peer_is_shown_and_marks_the_ratios(launcher):
    missing = partial(launcher.call, "builtins:dict", "pyg")
    rows = [row("one", nearhop=1.0, A=3.0, B=missing), row("two", nearhop=1.0, B=missing)]
    failures, text, _ = run(launcher, rows)
    assert failures == 0
    assert "| one | 1,000 | 3,000 | not installed | 3.00x* |" in text
    assert "| two | 1,000 |  | not installed | n/a |" in text
    assert "3.00x* (1 of 2 rows)" in text
    assert "install_peers.sh" in text


def test_running_out_of_memory_is_told_from_failing(launcher):
    greedy = partial(launcher.call, "numpy:empty", shape=2**50)
    broken = partial(launcher.call, "numpy:empty", shape=-1)
    rows = [row("one", nearhop=1.0, A=3.0, B=greedy), row("two", nearhop=broken, A=1.0)]
    failures, text, _ = run(launcher, rows)
    assert failures == 1
    assert "| one | 1,000 | 3,000 | out of memory | 3.00x |" in text
    assert "| two | failed | 1,000 |  | n/a |" in text
    assert "negative dimensions" in text


def test_only_the_matching_cells_run(launcher):
    rows = [row("one", nearhop=1.0, A=2.0, B=pytest.fail), row("two", nearhop=pytest.fail)]
    _, text, _ = run(launcher, rows, only="one: (nearhop|A)")
    assert "| one | 1,000 | 2,000 | not run | 2.00x* |" in text
    assert "| two" not in text


def test_a_peer_with_another_network_fails(launcher):
    counts = {"nearhop": 10, "A": 11, "B": 10}
    cells = {cell: partial(dict, seconds=1.0, parameters=n) for cell, n in counts.items()}
    failures, text, _ = run(launcher, [Row("one", cells, same=["parameters"])])
    assert failures == 1
    assert "| one | 1,000 | failed | 1,000 | 1.00x* |" in text
    assert "it has 11 parameters, and nearhop has 10" in text


def test_the_wide_cases_are_new_and_the_large_ones_have_whole_runs():
    cases = wide.SMALL | wide.LARGE
    assert not cases.keys() & epoch.CASES.keys()
    assert {case.model for case in cases} == {"gcn", "sage", "gat", "gin", "gatv2"}
    for case in (case for case in cases if case.graph in FURTHER_SHAPES):
        assert (FURTHER_SHAPES[case.graph][0] >= 100_000) == (case in wide.LARGE)


def test_a_peers_whole_run_reports_the_best_validation_epoch(monkeypatch):
    scores, steps = [(0.1, 0.9), (0.5, 0.4), (0.5, 0.6), (0.2, 0.7)], []
    work = Work(lambda: steps.append(None), evaluate=lambda: scores[len(steps) - 1])
    monkeypatch.setattr(whole_run, "resolve_name", lambda _: lambda: work)
    result = whole_run.train("driver", epochs=4)
    assert (len(steps), result["evaluations"], result["test_metric"]) == (4, 4, 0.4)


@pytest.mark.parametrize(("dgl_start", "expected"), [(10, "DGL"), (30, "PyG")])
def test_a_whole_run_is_against_the_peer_that_would_finish_first(
    launcher, monkeypatch, dgl_start, expected
):
    calls = []

    def call(_, target, peer, epochs, **case):
        calls.append((peer, epochs))
        start, epoch = {"pyg": (5, 0.4), "dgl": (dgl_start, 0.3)}[peer]
        return {"evaluated_epoch_seconds": epoch, "process_seconds": start + epochs * epoch}

    monkeypatch.setattr(Launcher, "call", call)
    assert whole.tables(launcher)[0].rows[0].cells[whole.FASTEST]()["peer"] == expected
    assert calls == [("pyg", 5), ("dgl", 5), (expected.lower(), 200)]


def test_growth_is_the_large_graphs_figure_per_edge_over_the_small_ones(launcher):
    small = {"edges": 2**20, "seconds": 2.0, "peak_rss_mb": 100.0}
    large = {"edges": 5 * 2**20, "seconds": 15.0, "peak_rss_mb": 400.0}
    cells = {"products-5th": scaling.per_edge(small), "products": scaling.per_edge(large)}
    text = markdown(scaling.tables(launcher)[0], {"sampled training": cells})
    assert "| 2.00 | 15.0 | 1,907 | 2,861 | 1.50x |" in text
    assert "| 100 | 80.0 | 0.800x |" in text

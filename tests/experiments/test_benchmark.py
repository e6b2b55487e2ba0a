"""The benchmark's runner and tables, on cells with known figures."""

import json
import re
from functools import partial

import pytest
from bench.launcher import Launcher
from bench.runner import run_suite
from bench.table import Ratio, Row, Table, Value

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

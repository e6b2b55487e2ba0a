"""`make reproduce`: its index and exit status on small steps, its plan, and the plot."""

import json
import sys
from xml.etree import ElementTree

import pytest
from reproduce import plan, speed_plot
from reproduce.steps import Step, run_steps

import nearhop


@pytest.fixture
def no_data(tmp_path, monkeypatch):
    monkeypatch.setenv("NEARHOP_DATA", str(tmp_path / "data"))
    plan.absence.cache_clear()
    yield tmp_path / "data"
    plan.absence.cache_clear()


def python(code):
    return [sys.executable, "-c", code]


def suite(out, name, cell, code):
    """A step that leaves a suite's record, with one measured cell beside `cell`."""
    (out / name).mkdir()
    results = {"row": {"nearhop": {"seconds": 1}, "other": cell}}
    (out / name / f"{name}.json").write_text(json.dumps({"results": results}))
    (out / name / f"{name}.md").touch()
    return name, Step([python(code)])


def test_what_cannot_run_is_skipped_with_its_reason(tmp_path, no_data):
    absent = {"status": "failed", "detail": f"put it in {no_data}/cora, or"}
    steps = [
        suite(tmp_path, "a", {"status": "not installed", "detail": "get it"}, "pass"),
        suite(tmp_path, "b", absent, "exit('saved in b')"),
        ("c", plan.hgb_recipes(tmp_path / "c", plan.Settings(quick=False))),
    ]
    assert run_steps(steps, tmp_path, quick=False)
    index = (tmp_path / "index.md").read_text()
    assert "| a | partly skipped |" in index and "[a.md](a/a.md)" in index
    assert "`a`: not installed (get it), in `row: other`" in index
    assert "| b | partly skipped |" in index and "`b`: no data (put it in" in index
    assert "| c | skipped |" in index and "`c`: no hgb-imdb: " in index


@pytest.mark.parametrize(("data", "last"), [("cora", "saved in a"), ("absent", "a crash")])
def test_a_failure_is_reported_and_stops_no_other_step(tmp_path, no_data, data, last):
    (no_data / "cora/file").mkdir(parents=True)
    cell = {"status": "failed", "detail": f"cannot read {no_data}/{data}"}
    steps = [suite(tmp_path, "a", cell, f"exit('{last}')"), ("b", Step([python("pass")]))]
    assert not run_steps(steps, tmp_path, quick=True)
    index = (tmp_path / "index.md").read_text()
    assert "| a | failed |" in index and f"exit status 1: {last}" in index
    assert "| b | done |" in index


def test_without_data_the_quick_form_generates_a_graph_and_says_so(tmp_path, no_data):
    step = plan.hgb_recipes(tmp_path / "recipes", plan.Settings(quick=True))
    assert "generated" in step.note and f"data.path='{tmp_path}/generated'" in step.commands[0]
    graph = nearhop.load(tmp_path / "generated")
    assert (graph.target, list(graph.counts)) == ("author", ["author", "paper", "term", "venue"])


def test_the_plot_has_the_ratio_to_the_fastest_peer_that_ran(tmp_path):
    times = {"nearhop": 2.0, "DGL": 5.0, "jraph": 8.0, "DGL pruned": 1.0, "jraph stock": 0.1}
    cells = {name: {"seconds": seconds} for name, seconds in times.items()}
    record = {
        "tiny": False,
        "machine": {"cpu": "A CPU", "cores": 2, "versions": {"jax": "1"}},
        "results": {"arxiv, GCN": cells | {"PyG": {"status": "not installed"}}},
        "tables": {"Training epoch": {"vs fastest peer": {"partial": True}}},
    }
    speed_plot.draw(record, tmp_path / "speed.svg")
    texts = list(ElementTree.parse(tmp_path / "speed.svg").getroot().itertext())
    assert {"2.50x DGL", "0.500x", "generated graph, 2,000 ms"} <= set(texts)
    assert any("Some peers did not run" in text for text in texts)
    with pytest.raises(SystemExit, match="mean nothing"):
        speed_plot.draw(record | {"tiny": True}, tmp_path / "speed.svg")

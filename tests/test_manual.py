"""The manual's Python examples, links and list of names. Its commands are in cli/test_pages.py."""

import inspect
import re

import numpy as np
import pytest
from manual import ROOT, blocks, run, text

import nearhop


def each_example_of(page):
    return pytest.mark.parametrize("code", blocks(page), ids=range(len(blocks(page))))


def test_the_custom_layer_learns_on_generated_kernels():
    result = run(blocks("README")[0])["result"]
    assert result.kernel == "jit"
    assert result.test_metric > 0.6


def test_aggregate_replaces_segment_sum():
    names = run(blocks("README")[1])
    np.testing.assert_allclose(names["after"], names["before"], atol=1e-4)


@each_example_of("models")
def test_a_model_learns(code):
    assert run(code)["result"].test_metric > 0.8


@each_example_of("pruning")
def test_pruning(code):
    assert "\nassert " in code
    run(code)


def test_data():
    page = run(*blocks("data"))
    graph = page["graph"]
    assert f"| `demo` | {graph.num_nodes:,} | {graph.num_edges:,} |" in text("data")
    np.testing.assert_array_equal(page["doubled"].x, 2 * graph.x)


def test_tasks():
    page = run(*blocks("tasks"))
    assert page["links"].test_metric > 0.6
    errors = page["values"][:, 0] - page["graph"].y
    assert np.mean(errors**2) < np.var(page["graph"].y) / 2


def test_the_store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = run(*blocks("store"))
    np.testing.assert_array_equal(page["scattered"], page["x"][[5, 700, 9]])


def test_sampling():
    page = run(*blocks("sampling"))
    assert page["result"].test_metric > 0.5
    assert page["places"].tolist() == [2, -1, 0]
    np.testing.assert_array_equal(page["features"], page["graph"].x[[1, 5, 8]])


def test_a_typed_graph():
    assert run(*blocks("heterogeneous"))["result"].val_metric > 0.8


def test_the_pool_as_a_library():
    page = run(*blocks("pool-library"))
    graph, wanted = page["graph"], page["wanted"]
    sums = np.zeros_like(graph.x)
    np.add.at(sums, graph.receivers, graph.x[graph.senders])
    means = sums / np.bincount(graph.receivers, minlength=len(sums)).clip(1)[:, None]
    np.testing.assert_allclose(page["means"], means, atol=1e-5)
    np.testing.assert_allclose(page["again"], means, atol=1e-5)
    np.testing.assert_array_equal(page["rows"], graph.x[wanted] * (wanted >= 0)[..., None])


@pytest.mark.parametrize(
    ("title", "owner"),
    [("nearhop", nearhop), ("nearhop.nn", nearhop.nn), ("nearhop.Block", nearhop.Block)],
    ids=["nearhop", "nn", "Block"],
)
def test_the_api_page_has_every_name_with_its_arguments(title, owner):
    section = text("api").split(f"\n## `{title}`\n")[1].split("\n## ")[0]
    first_column = "".join(re.findall(r"^\| (`.*?) \|", section, re.MULTILINE))
    listed = re.findall(r"`(\w+)(?:\((.*?)\))?`", first_column)
    public = getattr(owner, "__all__", [name for name in vars(owner) if name[0] != "_"])
    assert sorted(name for name, _ in listed) == sorted(public)
    for name, arguments in listed:
        if arguments:
            real = inspect.signature(getattr(owner, name)).parameters
            shown = [one for one in arguments.split(", ") if one != "..."]
            assert shown == [one for one in real if one in shown], name


def test_every_link_leads_to_a_file_and_a_heading():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
                assert anchor in anchors, f"{page.name} links to {path}#{anchor}"

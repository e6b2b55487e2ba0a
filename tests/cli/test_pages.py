"""The manual's commands, on tiny graphs. Those of inference, profiling and the pool run with the
other tests of those subjects."""

import csv
import json
import re
import shlex
import shutil
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from manual import blocks, commands, text

QUICK = "train.epochs=2 model.layers=1 kernel=xla"
ON_THE_RING = f"data=file data.path=ring.npz {QUICK}"


def test_readme(nearhop, workspace):
    write_tables(workspace, header="id,age,papers,label")
    folders = {}
    for line in commands("README"):
        if line.startswith("train"):
            line += f" {QUICK if 'data.path' in line else ON_THE_RING}"
        outcome = nearhop(re.sub(r"\w+_FOLDER", lambda name: str(folders[name[0]]), line))
        assert outcome.status == 0, outcome.err
        if line.startswith("train -m"):
            folders["SWEEP_FOLDER"] = outcome.folders[0].parent
        elif line.startswith("train"):
            (folders["RUN_FOLDER"],) = outcome.folders
    assert len((workspace / "predictions.csv").read_text().splitlines()) == 1 + 12


def write_tables(folder, header=None):
    edges, nodes = blocks("your-graph", "csv")
    (folder / "edges.csv").write_text(edges)
    (folder / "nodes.csv").write_text(re.sub(".*", header, nodes, count=1) if header else nodes)


def test_your_own_graph(nearhop, workspace):
    write_tables(workspace)
    for line in commands("your-graph"):
        outcome = nearhop(line + " train.epochs=3" * line.startswith("train"))
        assert outcome.status == 0, outcome.err
    _, *rows = csv.reader((workspace / "predictions.csv").read_text().splitlines())
    assert [row[0] for row in rows[:4]] == ["ada", "bo", "cy", "di"]
    assert {row[1] for row in rows} <= {"maths", "biology"}
    assert "tabular" in (workspace / "sweep/report.tex").read_text()


@pytest.mark.parametrize("block", blocks("configuration", "sh"), ids=len)
def test_configuration(nearhop, workspace, block):
    for name, code in re.findall(r"```\w+\n# (\S+)\n(.*?)```", text("configuration"), re.DOTALL):
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_text(code)
        sys.modules.pop(Path(name).stem, None)
    (workspace / "ring.npz").rename("graph.npz")
    for line in block.splitlines():
        _, command, *words = shlex.split(line, comments=True)
        quick = ["data=file", "data.path=graph.npz", "train.epochs=2", "kernel=xla"]
        quick += ["model.layers=1"] * ("Mixer" not in line and "study" not in line)
        outcome = nearhop(shlex.join([command, *quick * (command == "train"), *words]))
        assert "nearhop.nn.GAT" in outcome.out if "--cfg" in words else outcome.folders


def test_tasks(nearhop):
    shutil.copy("ring.npz", "graph.npz")
    nodes, links = commands("tasks")
    assert nearhop(f"{nodes} {QUICK}").results[0]["metric"] == "macro_f1"
    assert nearhop(f"{links} {QUICK} task.val=0.2 task.test=0.2").results[0]["metric"] == "hits@20"


def test_sweeps(nearhop, workspace):
    sweep, report, resume = commands("sweeps")
    assert len(nearhop(f"{sweep} data.path=ring.npz train.epochs=2 model.layers=1").results) == 8
    assert nearhop(report).status == 0
    assert len((workspace / "sweep/report-settings.csv").read_text().splitlines()) == 1 + 4
    assert nearhop(resume).status == 0


@pytest.mark.parametrize("line", commands("sampling"), ids=["plain", "cached"])
def test_sampling(nearhop, line):
    (result,) = nearhop(f"{line} train.epochs=2").results
    assert (result["cache"] == "hybrid") == ("hybrid" in line)


def test_accelerators(nearhop):
    (line,) = commands("accelerators")
    (result,) = nearhop(f"{line} data.path=ring.npz train.epochs=2 model.layers=1").results
    assert result["kernel"] == "jit"


def write_hgb(path, types):
    """Ten nodes of each type, with labels on the first type, and every other type tied to paper."""
    nodes, paper = np.arange(10 * len(types)), 10 * types.index("paper")
    links = [(paper + i % 10, i) for i in nodes if types[i // 10] != "paper"]
    links += [link[::-1] for link in links]
    kinds = sorted({(a // 10, b // 10) for a, b in links})
    files = {
        "info.dat": json.dumps({"node.dat": {"node type": dict(enumerate(types))}}),
        "node.dat": [f"{i}\t\t{i // 10}\t{i % 2},1" for i in nodes],
        "link.dat": [f"{a}\t{b}\t{kinds.index((a // 10, b // 10))}\t1" for a, b in links],
        "label.dat": [f"{i}\t\t0\t{i % 2}" for i in range(8)],
        "label.dat.test": [f"{i}\t\t0\t{i % 2}" for i in (8, 9)],
    }
    path.parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for name, lines in files.items():
            archive.writestr(name, lines if name == "info.dat" else "\n".join(lines))


def test_typed_graphs(nearhop, workspace):
    write_hgb(workspace / "hgb-dblp/DBLP.zip", ["author", "paper", "term", "venue"])
    write_hgb(workspace / "ACM.zip", ["paper", "author", "subject"])
    results = [nearhop(f"{line} data.root=. {QUICK}").results for line in commands("heterogeneous")]
    assert [(run["nodes"], run["metric"]) for (run,) in results] == [
        (40, "macro_f1"),
        (30, "macro_f1"),
    ]

"""Reports on run folders that are written by hand, so that every figure is known."""

import csv
import json
import shutil
from pathlib import Path

import pytest
import yaml
from markdown_it import MarkdownIt

from nearhop.cli.report.cells import Setting
from nearhop.cli.report.runs import Run

RUN = Path(__file__).parent / "run-v1"


def write(folder, val=0.5, test=0.5, error=None, fields=(), **keys):
    """A run like RUN. A keyword such as model__hidden sets that key."""
    folder = Path(folder)
    folder.mkdir(parents=True)
    config = yaml.safe_load((RUN / "config.yaml").read_text())
    for key, value in keys.items():
        section, _, name = key.rpartition("__")
        (config.setdefault(section, {}) if section else config)[
            name.replace("target", "_target_")
        ] = value
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    (folder / "environment.json").write_text(json.dumps({"overrides": [f"seed={config['seed']}"]}))
    result = json.loads((RUN / "result.json").read_text()) | dict(fields)
    result |= {
        "val_metric": val,
        "test_metric": test,
        "parameters": 250 * config["model"]["hidden"],
    }
    name, text = ("error.txt", error) if error else ("result.json", json.dumps(result))
    (folder / name).write_text(text)


def rows(name):
    with open(name, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def report(nearhop):
    return lambda line="run=a": nearhop(f"report plots=false {line}")


def test_a_cell_is_chosen_by_its_mean_validation_metric(report):
    # Width 4 has the best single validation metric and the best test metrics, and must lose.
    for seed, (val, test) in enumerate([(0.99, 0.99), (0.1, 0.98), (0.2, 0.97)]):
        write(f"a/{seed}", val, test, seed=seed)
    for seed, test in enumerate([0.6, 0.7, 0.8]):
        write(f"b/{seed}", 0.5, test, seed=seed, model__hidden=8, kernel=["xla", "jit"][seed % 2])
    write("b/3", model__target="nearhop.nn.GIN", data__path="/other.npz", test=0.25)
    outcome = report("run=[a,b] out=paper")
    first, second = rows("paper/report.csv")
    assert [float(first[key]) for key in ("test_mean", "test_std")] == pytest.approx([0.7, 0.1])
    assert (first["seeds"], first["parameters"]) == ("3", "2000")
    assert (first["setting"], second["test_std"]) == ("model.hidden=8", "")
    assert [row["chosen"] for row in rows("paper/report-settings.csv")] == ["False", "True", "True"]
    for text in (outcome.out, Path("paper/report.md").read_text("utf-8")):
        assert "70.0 ± 10.0 (n=3, 2,000)" in text and "model.hidden=8" in text
    latex = Path("paper/report.tex").read_text()
    assert r" & 70.0 $\pm$ 10.0 (n=3, 2,000) & - \\" in latex
    assert r"GIN & - & 25.0 (n=1, 1,000) \\" in latex

    assert report("run=[a,b] rows=[model.hidden]").status == 0
    assert [round(float(row["test_mean"]), 2) for row in rows("a/report.csv")] == [0.98, 0.7, 0.25]


def test_a_group_in_rows_stands_for_its_name(report):
    for name in ("none", "hybrid"):
        write(f"a/{name}", cache__name=name)
    assert report("run=a rows=[cache]").status == 0
    assert len(rows("a/report.csv")) == 2


def test_failed_stopped_and_damaged_runs_are_listed(report):
    write("a/0", seed=0)
    write("a/1", seed=1, error="training diverged")
    write("a/2", model__target="own.Mixer", error="no luck")
    for number in "345":
        write(f"a/{number}", seed=int(number))
    Path("a/3/result.json").unlink()
    Path("a/4/result.json").write_text("{")
    Path("a/5/result.json").unlink(), Path("a/5/config.yaml").unlink()
    out = report().out
    assert "(n=1 of 4," in out and "failed\n" in out
    assert [row["run"] for row in rows("a/report-failures.csv")] == [f"a/{n}" for n in "12345"]
    for text in (out, *(Path(f"a/report.{suffix}").read_text("utf-8") for suffix in ("md", "tex"))):
        assert all(phrase in text for phrase in ("diverged", "no luck", "stopped", "damaged"))


def test_what_must_not_be_averaged_is_not(report):
    write("a/0", test=0.2, fields={"data_fingerprint": "x"})
    write("a/1", test=0.8, prune="none")
    write("a/2", test=0.4, seed=9, fields={"data_fingerprint": "y"})
    write("a/3", test=0.9, val=0.9, data__train_fraction=0.5)
    for number in (4, 5):
        write(f"a/{number}", val=None, model__target="a.Blind", model__hidden=number)
    out = report("run=[a,a/0]").out
    assert [row["seeds"] for row in rows("a/report.csv")] == ["2", "1", "0"]
    assert "30.0 ±" in out and "data.train_fraction=0.5 (accuracy" in out
    for note in ("a/1, which repeats a/0", "differs in a/0 and a/2", "No setting of Blind"):
        assert note in out


def test_names_stay_text(nearhop):
    name = "=1+1 <b>*x*|[a](b)_&$^#%{\\input}~\x1b[31m\n$.csv"
    write("a/0", data__path=f"/data/{name}", model__target="own._Mine")
    write("a/1", seed=1, error="@SUM(1)\n\\end{document} <script>")
    outcome = nearhop("report run=a")
    assert "\x1b" not in outcome.out and outcome.err == ""
    shown = name.replace("\x1b", " ").replace("\n", " ")
    assert rows("a/report.csv")[0]["data"] == f"'{shown}"
    assert rows("a/report-failures.csv")[0]["failure"].startswith("'@SUM")

    tokens = MarkdownIt().enable("table").parse(Path("a/report.md").read_text("utf-8"))
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} == {"text"}
    assert f"{shown} (accuracy, %)" in [child.content for child in inline]
    latex = Path("a/report.tex").read_text()
    assert r"\input" not in latex and r"\end{document}" not in latex
    assert r"\_\&\$\textasciicircum{}\#\%\{\textbackslash{}input\}" in latex
    assert Path("a/report-curves.png").read_bytes().startswith(b"\x89PNG")
    assert Path("a/report-curves.pdf").read_bytes().startswith(b"%PDF")


def test_a_curve_averages_the_seeds_that_have_each_epoch():
    from nearhop.cli.report.curves import curve

    runs = [Run(Path(), (), {}, {"v": values}) for values in ([None, 1, 5], [None, 3])]
    assert curve(Setting("", runs, 0), "v").tolist() == [[2, 1, 2, 3], [3, 5, 5, 5]]


@pytest.mark.parametrize(
    ("line", "phrase"),
    [
        ("", "add run="),
        ("run=gone", "no folder gone"),
        ("run=empty", "holds no run"),
        ("run=a rows=[model.hiden]", "did you mean model.hidden?"),
        ("run=a out=ring.npz", "cannot write"),
    ],
)
def test_a_mistake(report, line, phrase):
    shutil.copytree(RUN, "a")
    Path("empty").mkdir()
    outcome = report(line)
    assert outcome.status == 1 and phrase in outcome.err

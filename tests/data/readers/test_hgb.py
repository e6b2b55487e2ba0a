import json
import zipfile

import numpy as np
import pytest
from scipy import sparse

import nearhop

INFO = {
    "node.dat": {"node type": {"0": "paper", "1": "author", "2": "venue"}},
    "link.dat": {
        "link type": {str(i): {"meaning": n} for i, n in enumerate(["by", "cites", "in"])}
    },
    "label.dat": {"node type": {"0": {"0": "maths", "1": "art"}}},
}
X = [[0, 0, 10], [0, 0.5, 0], [-2e-3, 0, 0], *[[0, 0, 0]] * 4]
FILES = {
    "info.dat": json.dumps(INFO),
    "node.dat": "".join(f"{i}\tA title\t0\t{','.join(map(str, x))}\n" for i, x in enumerate(X))
    + "7\tZoë\t1\n8\t\t1\n",
    "link.dat": "0\t8\t0\t1.0\n1\t2\t1\t1.0\n6\t7\t0\t1.0\n",
    "label.dat": "".join(f"{i}\tA title\t0\t{i % 2}\n" for i in range(5)),
    "label.dat.test": "6\t\t0\t1\n",
}


def write(folder, changes=None, newline="\n"):
    for name, text in (FILES | (changes or {})).items():
        if text is not None:
            (folder / name).write_text(text, "utf-8", newline=newline)
    return folder


@pytest.mark.parametrize("form", ["folder", "CRLF", "zip", "name"])
def test_the_files_give_a_typed_graph(tmp_path, form):
    if form in ("zip", "name"):
        (tmp_path / "hgb-acm").mkdir()
        with zipfile.ZipFile(path := tmp_path / "hgb-acm/ACM.zip", "w") as archive:
            for name, text in FILES.items():
                archive.writestr(f"ACM/{name}", text)
                archive.writestr(f"__MACOSX/ACM/._{name}", b"\0\5")
    else:
        path = write(tmp_path, newline="\r\n" if form == "CRLF" else "\n")
    graph = nearhop.load("hgb-acm" if form == "name" else path, root=tmp_path)
    # The type with no nodes and the relation with no edges are left out.
    assert (graph.counts, graph.target) == ({"paper": 7, "author": 2}, "paper")
    assert {name: (*r[:2], *map(list, r[2:])) for name, r in graph.relations.items()} == {
        "by": ("paper", "author", [0, 6], [1, 0]),
        "cites": ("paper", "paper", [1], [2]),
    }
    assert list(graph.x) == ["paper"]
    np.testing.assert_array_equal(sparse.csr_array(graph.x["paper"]).toarray(), np.float32(X))
    assert (graph.y.tolist(), graph.classes) == ([0, 1, 0, 1, 0, -1, 1], ("maths", "art"))
    assert (graph.train_mask ^ graph.val_mask).tolist() == [True] * 5 + [False] * 2
    assert (graph.val_mask.sum(), np.flatnonzero(graph.test_mask).tolist()) == (1, [6])


def test_several_labels_and_no_names(tmp_path):
    graph = nearhop.load(write(tmp_path, {"info.dat": None, "label.dat.test": "6\t\t0\t0,2\n"}))
    assert graph.counts == {"0": 7, "1": 2}
    assert graph.y[4:].tolist() == [[1, 0, 0], [-1, -1, -1], [1, 0, 1]]


@pytest.mark.parametrize(
    "name, text, message",
    [
        ("link.dat", None, "link.dat is missing"),
        ("link.dat", "0\t9\t0\t1\n", "include 9, which node.dat lacks"),
        ("link.dat", "0\t7\t0\t1\n0\t1\t0\t1\n", "of different types"),
        ("link.dat", "0\tx\t0\t1\n", "link.dat: "),
        ("node.dat", "0\ta\t0\t1,2\n1\tb\t0\t1\n", "line 2 has 1 features"),
        ("node.dat", "0\ta\t0\t1,,2\n", "node.dat, line 1"),
        ("node.dat", "0\ta\t0\n0\tb\t0\n", "the id 0 twice"),
        ("label.dat.test", "0\t\t0\t1\n", "labelled before"),
        ("label.dat.test", "6\t\t0\t99999999999\n", "line 1 has the labels"),
        ("info.dat", "{", "not JSON"),
    ],
)
def test_refusals(tmp_path, refused, name, text, message):
    refused(message, nearhop.load, write(tmp_path, {name: text}))


def test_a_missing_set_says_where_to_put_it(tmp_path, refused):
    refused("get DBLP.zip .*hgb-dblp", nearhop.load, "hgb-dblp", root=tmp_path)

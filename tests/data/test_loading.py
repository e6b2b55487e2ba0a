import subprocess
import sys

import numpy as np
import platformdirs

import nearhop
from nearhop.data.loading import data_root


def test_what_is_not_a_graph_is_refused(tmp_path, refused):
    refused("'corra'; .* one of demo, cora", nearhop.load, "corra")
    refused("no file, folder or data set", nearhop.load, tmp_path / "absent.npz")
    refused("not a graph that nearhop reads; give an .npz", nearhop.load, tmp_path)


def test_root_is_the_argument_then_the_variable_then_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NEARHOP_DATA", str(tmp_path / "variable"))
    assert data_root(tmp_path) == tmp_path
    assert data_root() == tmp_path / "variable"
    monkeypatch.delenv("NEARHOP_DATA")
    assert data_root().is_relative_to(platformdirs.user_cache_dir())


def test_loading_imports_nothing_heavy(planetoid_folder):
    script = "import sys, nearhop; nearhop.load(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, planetoid_folder], text=True)
    assert not {"numba", "pooch", "jraph"} & set(modules.split())


def test_the_demo_is_repeatable_and_needs_its_edges(assert_same_graph):
    graph = nearhop.load("demo")
    assert_same_graph(nearhop.load("demo"), graph)
    assert (np.sum([graph.train_mask, graph.val_mask, graph.test_mask], axis=0) == 1).all()

    def accuracy(x):
        targets = np.eye(graph.num_classes)[graph.y]
        fitted = np.linalg.lstsq(x[graph.train_mask], targets[graph.train_mask])[0]
        return ((x @ fitted).argmax(1) == graph.y)[graph.test_mask].mean()

    summed = graph.x.copy()
    np.add.at(summed, graph.receivers, graph.x[graph.senders])
    assert accuracy(graph.x) < 0.55
    assert accuracy(summed) > 0.75

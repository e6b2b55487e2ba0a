import collections
import dataclasses
import functools
import http.server
import pickle
import threading

import numpy as np
import pytest
import scipy.sparse

from nearhop.errors import NearhopError
from nearhop.graph.graph import Graph


@pytest.fixture(scope="session")
def local_server(tmp_path_factory):
    """The address of a server on this machine, and the folder that it serves."""
    folder = tmp_path_factory.mktemp("served")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", folder
        server.shutdown()


@pytest.fixture(autouse=True)
def downloads_stay_local(local_server, monkeypatch):
    monkeypatch.setenv("NEARHOP_MIRROR", local_server[0])
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def refused():
    """Require a call to raise an error of one line that matches a pattern."""

    def check(pattern, function, *arguments, **options):
        with pytest.raises(NearhopError, match=pattern) as caught:
            function(*arguments, **options)
        assert "\n" not in str(caught.value)

    return check


@pytest.fixture
def assert_same_graph():
    def check(found, expected):
        for field in dataclasses.fields(Graph):
            a, b = getattr(found, field.name), getattr(expected, field.name)
            np.testing.assert_array_equal(a, b, err_msg=field.name, strict=True)

    return check


@pytest.fixture
def random_graph():
    """Make a shuffled graph with every field, a hub, loops, duplicates and isolated nodes."""

    def make(nodes=50, edges=700, seed=0):
        rng = np.random.default_rng(seed)
        senders, receivers = rng.integers(max(nodes - 3, 1), size=(2, edges), dtype=np.int32)
        receivers[rng.random(edges) < 0.3] = nodes // 2
        part = rng.integers(3, size=nodes)
        return Graph(
            senders,
            receivers,
            nodes,
            x=rng.standard_normal((nodes, 5), np.float32),
            y=rng.integers(-1, 4, nodes, dtype=np.int32),
            train_mask=part == 0,
            val_mask=part == 1,
            test_mask=part == 2,
            edges=rng.standard_normal((edges, 3), np.float32),
            weights=rng.random(edges, np.float32),
            notes=("Drawn at random.",),
        )

    return make


@pytest.fixture
def save_npz(tmp_path):
    """Save a graph as an .npz. Keywords replace its arrays, or with None leave them out."""

    def save(graph, saver=np.savez, **changes):
        arrays = {
            "edge_index": np.stack([graph.senders, graph.receivers]),
            "edge_weight": graph.weights,
            "edge_attr": graph.edges,
        }
        for name in ("x", "y", "train_mask", "val_mask", "test_mask"):
            arrays[name] = getattr(graph, name)
        saver(tmp_path / "g.npz", **{k: v for k, v in (arrays | changes).items() if v is not None})
        return tmp_path / "g.npz"

    return save


@pytest.fixture
def planetoid_folder(tmp_path):
    """Seven nodes with x = [id, 1] and y = id % 2. Test nodes 6 and 4, and no row for node 5."""
    folder = tmp_path / "tiny"
    folder.mkdir()
    x = scipy.sparse.csr_matrix(np.c_[np.arange(7), np.ones(7)].astype(np.float32))
    y = np.eye(2, dtype=np.int32)[np.arange(7) % 2]
    lists = {0: [1, 1], 1: [0], 2: [2, 6], 3: [], 4: [3], 5: [], 6: []}
    parts = {"graph": collections.defaultdict(list, lists)}
    for prefix, rows in (("", [0, 1]), ("all", [0, 1, 2, 3]), ("t", [6, 4])):
        parts |= {f"{prefix}x": x[rows], f"{prefix}y": y[rows]}
    for part, value in parts.items():
        (folder / f"ind.tiny.{part}").write_bytes(pickle.dumps(value, protocol=2))
    (folder / "ind.tiny.test.index").write_text("6\n4\n")
    return folder

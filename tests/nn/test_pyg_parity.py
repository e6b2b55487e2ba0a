"""The layers against PyG's. NEARHOP_PYG_PYTHON may name another interpreter that has PyG."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict, unflatten_dict
from nn import dense_layers as dense

import nearhop
from nearhop import nn

WIDTH = 64
LAYERS = {
    "gcn": nn.GCNConv(WIDTH),
    "sage": nn.SAGEConv(WIDTH),
    "gin": nn.GINConv(WIDTH, eps=0.25, train_eps=True),
    "gine": nn.GINEConv(WIDTH),
    "gat": nn.GATConv(WIDTH // 4, heads=4),
    "gatv2": nn.GATv2Conv(WIDTH // 4, heads=4),
    "transformer": nn.TransformerConv(WIDTH // 4, heads=4),
    "edge_conv": nn.EdgeConv(WIDTH),
    "gated": nn.ResGatedGraphConv(WIDTH),
}


@pytest.fixture(scope="module")
def pyg(tmp_path_factory):
    python = os.environ.get("NEARHOP_PYG_PYTHON")
    if not python and importlib.util.find_spec("torch_geometric") is None:
        pytest.skip("needs torch_geometric, here or in the interpreter NEARHOP_PYG_PYTHON")
    edges, folder = dense.awkward_edges(), tmp_path_factory.mktemp("pyg")
    count = len(edges.senders)
    shapes = {"x": (13, 40), "edges": (count, 3), "cotangent": (13, WIDTH)}
    given = dense.random_like({name: np.empty(shape) for name, shape in shapes.items()})
    given["weights"] = np.linspace(0.5, 2, count, dtype=np.float32)
    given["edge_index"] = np.stack([edges.senders, edges.receivers])
    np.savez(folder / "in.npz", **given)
    script = Path(__file__).with_name("pyg_answers.py")
    command = [python or sys.executable, script, folder / "in.npz", folder / "out.npz"]
    subprocess.run(command, check=True)
    return given, unflatten_dict(dict(np.load(folder / "out.npz")), sep="/")


def arguments(name, given):
    block = nearhop.adjacency(*given["edge_index"], 13).with_weights(given["weights"])
    return (block, given["edges"]) if name == "gine" else (block,)


@pytest.mark.parametrize("name", LAYERS)
def test_the_same_weights_give_the_same_values_and_gradients(pyg, name):
    given, theirs = pyg[0], pyg[1][name]

    @jax.jit
    def ours(params, x, rest):
        out, pull = jax.vjp(lambda p, x: LAYERS[name].apply({"params": p}, x, *rest), params, x)
        return out, *pull(given["cotangent"])

    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-5),
        ours(theirs["params"], given["x"], arguments(name, given)),
        (theirs["out"], theirs["grads"], theirs["x_grad"]),
    )


@pytest.mark.parametrize("name", LAYERS)
def test_initial_parameters_have_the_same_range(pyg, name):
    given, theirs = pyg[0], flatten_dict(pyg[1][name]["params"])
    key = jax.random.key(0, impl="philox2x32")
    variables = jax.jit(LAYERS[name].init)(key, given["x"], *arguments(name, given))
    ours = flatten_dict(jax.device_get(variables["params"]))
    assert ours.keys() == theirs.keys()
    for path, value in ours.items():
        # The largest of n uniform draws misses the bound by 9 / n in one case of 8,000.
        tolerance = 9 / value.size if value.ndim else 0
        assert abs(value).max() == pytest.approx(abs(theirs[path]).max(), rel=tolerance), path

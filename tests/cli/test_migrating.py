"""The examples in docs/migrating.md.

The peers' own examples run where NEARHOP_PYG_PYTHON and NEARHOP_DGL_PYTHON name their interpreters.
"""

import os
import subprocess
from pathlib import Path

import jax
import numpy as np
import pytest
from manual import blocks, commands, run
from scipy.special import softmax

from nearhop import adjacency

DGL, PYG, PORT = blocks("migrating")
SAVE_PYG_ANSWER = """
import numpy as np
ring, layer = np.load("ring.npz"), Attend(4, 3).requires_grad_(False)
out = layer(torch.tensor(ring["x"]), torch.tensor(ring["edge_index"]))
np.savez("answer.npz", out=out, **layer.linear.state_dict())
"""


def run_under(peer, code):
    if not (python := os.environ.get(f"NEARHOP_{peer}_PYTHON")):
        pytest.skip(f"NEARHOP_{peer}_PYTHON does not name an interpreter")
    Path("example.py").write_text(code)
    subprocess.run([python, "example.py"], check=True, env=os.environ | {"DGLBACKEND": "pytorch"})


def ported(arrays, weight, bias):
    page, block = run(PORT), adjacency(*arrays["edge_index"], len(arrays["x"]))
    return jax.jit(page["Attend"](3).apply)(page["from_torch"](weight, bias), arrays["x"], block)


def test_the_ported_layer_is_dense_attention(arrays):
    rng = np.random.default_rng(0)
    weight, bias = rng.standard_normal((3, 4), np.float32), rng.standard_normal(3, np.float32)
    h = arrays["x"].astype(np.float64) @ weight.T + bias
    mask = np.full((len(h), len(h)), -np.inf)
    mask[tuple(arrays["edge_index"][::-1])] = 0
    expected = h + softmax(h @ h.T + mask, axis=1) @ h
    np.testing.assert_allclose(ported(arrays, weight, bias), expected, atol=1e-4)


def test_the_ported_layer_matches_the_original(workspace, arrays):
    run_under("PYG", PYG + SAVE_PYG_ANSWER)
    answer = np.load("answer.npz")
    got = ported(arrays, answer["weight"], answer["bias"])
    np.testing.assert_allclose(got, answer["out"], atol=1e-5)


def test_a_graph_saved_from_dgl_trains(nearhop):
    run_under("DGL", DGL)
    (line,) = commands("migrating")
    (result,) = nearhop(f"{line} train.epochs=2").results
    assert (result["nodes"], result["features"], result["classes"]) == (100, 8, 3)

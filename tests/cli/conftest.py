"""Run the command inside the test's process, from an empty folder, on a tiny graph."""

import json
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from nearhop.cli import main, process

OWN_MODULE = """
from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp

import nearhop


class Mixer(nn.Module):
    outputs: int
    alpha: float = 0.5
    hidden: int = 5
    activation: Callable = nn.tanh

    @nn.compact
    def __call__(self, x, blocks, *, edges=None, train=False):
        x = self.activation(nn.Dense(self.hidden)(x))
        x = (1 - self.alpha) * x + self.alpha * nearhop.aggregate(blocks[0], x, "mean")
        return nn.Dense(self.outputs)(x)


class Needy(nn.Module):
    outputs: int
    depth: int


class Faulty(nn.Module):
    outputs: int

    def __call__(self, x, blocks, *, edges=None, train=False):
        raise OSError("a fault in the model")


def shifted(outputs, labels, shift):
    return shift + 0 * jnp.sum(outputs, axis=1)
"""


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def folders(self):
        assert self.status == 0, self.err
        lines = self.out.splitlines()
        return [Path(s.removeprefix("saved in ")) for s in lines if s.startswith("saved in ")]

    @property
    def results(self):
        return [json.loads((folder / "result.json").read_text()) for folder in self.folders]


@pytest.fixture
def arrays():
    """A ring of 12 nodes in three classes, with 4 features."""
    nodes = np.arange(12)
    ring = np.stack([nodes, (nodes + 1) % 12])
    y = nodes // 4
    return {
        "edge_index": np.concatenate([ring, ring[::-1]], axis=1),
        "x": (np.eye(4)[y] + np.random.default_rng(0).random((12, 4))).astype(np.float32),
        "y": y,
        "train_mask": nodes % 2 == 0,
        "val_mask": nodes % 4 == 1,
        "test_mask": nodes % 4 == 3,
    }


@pytest.fixture
def workspace(tmp_path, monkeypatch, arrays):
    """The working folder, which holds ring.npz and the user's module own.py."""
    np.savez(tmp_path / "ring.npz", **arrays)
    (tmp_path / "own.py").write_text(OWN_MODULE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    # No test may download a named set.
    monkeypatch.setattr("nearhop.data.loading.fetch", lambda *_: None)
    yield tmp_path
    sys.modules.pop("own", None)


@pytest.fixture
def nearhop(workspace, monkeypatch, capsys):
    # The process is shared with other tests, so it is left untuned.
    monkeypatch.setattr(main, "keep_freed_memory", lambda: None)
    monkeypatch.setattr(process, "import_for_good", lambda module: None)
    monkeypatch.setattr(process, "configure_jax", lambda: None)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(line):
        return Outcome(main.main(shlex.split(line)), *capsys.readouterr())

    return run


@pytest.fixture
def train(nearhop):
    """`nearhop train` for three epochs on the ring."""
    return lambda line="": nearhop(f"train data=file data.path=ring.npz train.epochs=3 {line}")

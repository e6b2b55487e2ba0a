"""run-v1 was written in format version 1. Every later version must open it as it is."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import nearhop
from nearhop.cli.run_folder import open_run
from nearhop.errors import NearhopError

RUN = Path(__file__).parent / "run-v1"


def test_version_1_opens_and_gives_its_scores_again(arrays):
    run = open_run(RUN)
    assert (run.features, run.data.normalize, run.model.hidden) == (4, True, 4)
    x = arrays["x"] / arrays["x"].sum(axis=1, keepdims=True)
    outputs = run.model.apply(run.variables, x, [nearhop.adjacency(*arrays["edge_index"], 12)] * 2)
    right = np.argmax(outputs, axis=1) == arrays["y"]
    assert right[arrays["val_mask"]].mean() == run.result["val_metric"] == 1
    assert right[arrays["test_mask"]].mean() == run.result["test_metric"]


@pytest.mark.parametrize(
    ("name", "change", "phrase"),
    [
        ("result.json", lambda data: data.replace(b'version": 1', b'version": 99'), "upgrade"),
        ("result.json", lambda data: data[:40], "result.json is missing or damaged"),
        ("config.yaml", lambda data: b"", "config.yaml is missing or damaged"),
        ("variables.msgpack", lambda data: data[:-9], "variables.msgpack is missing or damaged"),
    ],
)
def test_a_damaged_or_newer_run_is_refused(tmp_path, name, change, phrase):
    folder = shutil.copytree(RUN, tmp_path / "run")
    (folder / name).write_bytes(change((folder / name).read_bytes()))
    with pytest.raises(NearhopError, match=phrase):
        open_run(folder)


def test_an_unfinished_run_is_refused(tmp_path):
    with pytest.raises(NearhopError, match="finished run"):
        open_run(tmp_path)

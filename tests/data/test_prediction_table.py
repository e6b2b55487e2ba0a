import csv
import os
import resource
import signal
import subprocess
import sys

import numpy as np
import pytest
from pyarrow import parquet

from nearhop.data import prediction_table
from nearhop.data.prediction_table import check_destination, write_predictions

SCORES = np.random.default_rng(0).normal(size=(1000, 3)).astype(np.float32)


def columns(rows):
    halves = {f"half_{i}": SCORES[rows, i] / 2 for i in range(3)}
    return {"id": np.arange(1000)[rows], "prediction": SCORES[rows].argmax(1), **halves}


@pytest.fixture(params=["out.csv", "out.PARQUET"])
def out(request, tmp_path, monkeypatch):
    monkeypatch.setattr(prediction_table, "_PIECE_VALUES", 130)
    (tmp_path / request.param).write_text("earlier")
    return tmp_path / request.param


def test_pieces_make_one_exact_table(out):
    write_predictions(out, 1000, columns)
    if out.suffix == ".csv":
        names = out.read_text().partition("\n")[0].split(",")
        table = np.loadtxt(out, np.float32, delimiter=",", skiprows=1)
    else:
        found = parquet.read_table(out).to_pydict()
        names, table = list(found), np.array(list(found.values())).T
    assert names == ["id", "prediction", "half_0", "half_1", "half_2"]
    np.testing.assert_array_equal(table, np.c_[np.arange(1000), SCORES.argmax(1), SCORES / 2])


def test_no_id_or_label_becomes_a_formula(tmp_path):
    names = np.array(["=1+1", "@x", "+y", "007"], object)
    write_predictions(tmp_path / "out.csv", 4, lambda rows: dict.fromkeys("ab", names[rows]))
    _, *rows = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert rows == [[text, text] for text in ("'=1+1", "'@x", "'+y", "007")]


def test_no_nodes_leave_a_header(tmp_path):
    write_predictions(tmp_path / "out.csv", 0, columns)
    assert (tmp_path / "out.csv").read_text() == "id,prediction,half_0,half_1,half_2\n"


def test_running_out_of_room_keeps_the_earlier_table(out, refused):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        refused("cannot write .*out.* has room", write_predictions, out, 1000, columns)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (out.read_text(), os.listdir(out.parent)) == ("earlier", [out.name])


KILLED_WHILE_WRITING = """
import os, pathlib, signal, sys
import numpy as np
from nearhop.data import prediction_table

def values(rows):
    if rows.start > 150_000:  # more than Python's buffer holds
        os.kill(os.getpid(), signal.SIGKILL)
    return {"prediction": scores[rows]}

scores, prediction_table._PIECE_VALUES = np.ones(200_000), 1000
prediction_table.write_predictions(pathlib.Path(sys.argv[1]), 200_000, values)
"""


def test_a_killed_writer_keeps_the_earlier_table_and_the_next_clears_up(tmp_path):
    (out := tmp_path / "out.csv").write_text("earlier")
    child = subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING, out])
    assert (child.returncode, out.read_text()) == (-signal.SIGKILL, "earlier")
    assert next(tmp_path.glob(".*/new/out.csv")).stat().st_size > 0
    check_destination(out)
    assert (out.read_text(), os.listdir(tmp_path)) == ("earlier", ["out.csv"])

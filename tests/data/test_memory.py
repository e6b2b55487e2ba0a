"""What cannot fit is refused from its stated size, with the estimate and the way forward."""

import gzip

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

import nearhop
from nearhop.data import memory
from nearhop.data.tables.streams import unpacked_size

REFUSAL = r"would take about [\d,.]+ GB of memory, and 0.1 GB is free; .*nearhop prepare"


@pytest.fixture(autouse=True)
def small_machine(monkeypatch):
    monkeypatch.setattr(memory, "host_memory", lambda: memory.Memory(10**8, 10**8))


@pytest.mark.parametrize("name", ["e.csv", "e.csv.gz", "e.parquet"])
def test_a_long_table(tmp_path, refused, name):
    rows = b"1,2\n" * 2_000_000
    if name == "e.parquet":
        parquet.write_table(
            pa.table(dict.fromkeys("uv", np.ones(2_000_000, "i1"))), tmp_path / name
        )
    else:
        (tmp_path / name).write_bytes(gzip.compress(rows) if name.endswith("gz") else rows)
    refused(f"{name}, of .* rows, {REFUSAL}", nearhop.load, tmp_path / name)


def test_a_packed_size_is_estimated_from_the_beginning(tmp_path):
    content = np.random.default_rng(0).integers(4, size=9_000_000, dtype=np.uint8).tobytes()
    (tmp_path / "e.csv.gz").write_bytes(gzip.compress(content, 1))
    assert unpacked_size(tmp_path / "e.csv.gz") == pytest.approx(len(content), rel=0.05)


@pytest.mark.parametrize(
    "header",
    [
        "coordinate pattern general\n3 3 999999999999",
        "coordinate pattern general\n999999999999 999999999999 1",
        "array real general\n900000 900000",
        "array real general\n4294967296 4294967296",
    ],
)
def test_a_matrix_market_header(tmp_path, refused, header):
    (tmp_path / "g.mtx").write_text(f"%%MatrixMarket matrix {header}\n1 2\n")
    refused(REFUSAL, nearhop.load, tmp_path / "g.mtx")


def test_the_shape_of_a_sparse_matrix(tmp_path, refused):
    file = tmp_path / "g.npz"
    np.savez(file, format="coo", shape=[10**12] * 2, data=[1], row=[0], col=[1])
    refused(REFUSAL, nearhop.load, file)
    csr = {"data": [1], "indices": [1], "indptr": [0, 1, 1]}
    parts = {f"{prefix}_{name}": csr[name] for prefix in ("adj", "attr") for name in csr}
    np.savez(file, **parts, adj_shape=[2, 2], attr_shape=[2, 10**12])
    refused(REFUSAL, nearhop.load, file)


def test_the_counts_of_an_ogb_set(tmp_path, refused):
    (tmp_path / "raw").mkdir()
    for name, text in {"edge": "0,1", "num-node-list": "2", "num-edge-list": 10**12}.items():
        (tmp_path / f"raw/{name}.csv.gz").write_bytes(gzip.compress(f"{text}\n".encode()))
    refused(REFUSAL, nearhop.load, tmp_path)

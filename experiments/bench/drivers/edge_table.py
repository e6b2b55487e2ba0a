"""Loading a CSV of edges among text ids: nearhop, and a short script on pyarrow and NumPy."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from bench.measure import Work


def write_table(path: str, edges: int, seed: int) -> dict:
    """Uniformly random edges, ten for each id."""
    rng = np.random.default_rng(seed)
    numbers = pa.array(rng.choice(10**9, edges // 10, replace=False)).cast(pa.string())
    ids = pc.binary_join_element_wise("user", numbers, "_")
    ends = [ids.take(rng.integers(len(ids), size=edges)) for _ in range(2)]
    plain = csv.WriteOptions(quoting_style="none", quoting_header="none")
    csv.write_csv(pa.table(ends, ["source", "target"]), path, plain)
    return {}


def by_script(path: str) -> tuple:
    """Parse, map the ids, symmetrise and deduplicate, with no check."""
    table = csv.read_csv(path)
    encoded = pa.chunked_array(table[0].chunks + table[1].chunks).dictionary_encode()
    codes = np.concatenate([chunk.indices.to_numpy() for chunk in encoded.chunks])
    senders, receivers = codes.astype(np.int64).reshape(2, -1)
    pairs = np.concatenate([senders << 32 | receivers, receivers << 32 | senders])
    pairs.sort()  # np.unique is several times slower.
    pairs = pairs[np.r_[True, pairs[1:] != pairs[:-1]]]
    return encoded.chunks[0].dictionary, (pairs >> 32).astype(np.int32), pairs.astype(np.int32)


def script(path: str) -> Work:
    return Work(lambda: by_script(path))


def nearhop(path: str) -> Work:
    from nearhop import load

    return Work(lambda: load(path))

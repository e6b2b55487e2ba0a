"""A graph too large to hold: writing it in pieces, and a GCN's answer for a few of its nodes."""

import zipfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import scipy.sparse
import scipy.special
from numpy.lib import format as npy

FEATURES = 32
_PIECE = 1 << 20  # numbers
_AHEAD = 8  # pieces


def write_huge_graph(path: Path, nodes: int, edges: int, seed: int) -> None:
    """Each end of each edge is the node of rank `nodes * u**3`, for a uniform u.

    In- and out-degrees then follow a power law of exponent 2.5. Duplicates and self loops stay.
    """
    ids = np.random.default_rng(seed).permutation(nodes).astype(np.int32)

    def ends(rng: np.random.Generator, count: int) -> np.ndarray:
        u = rng.random(count)
        return ids.take((u * u * u * nodes).astype(np.intp), mode="clip")

    def features(rng: np.random.Generator, count: int) -> np.ndarray:
        # With a mean of 0, a hub's sum would cancel, and an error in it would not reach the check.
        return 4 * rng.random(count, np.float32) - 1.5

    unfinished = path.with_suffix(".part")
    with zipfile.ZipFile(unfinished, "w") as archive:
        _write_member(archive, "edge_index", "<i4", (2, edges), ends, (seed, 1))
        _write_member(archive, "x", "<f4", (nodes, FEATURES), features, (seed, 2))
    unfinished.replace(path)


def _write_member(
    archive: zipfile.ZipFile, name: str, dtype: str, shape: tuple, draw: Callable, seed: tuple
) -> None:
    size = shape[0] * shape[1]

    def piece(start: int) -> np.ndarray:
        return draw(np.random.default_rng([*seed, start]), min(_PIECE, size - start))

    starts = range(0, size, _PIECE)
    with archive.open(f"{name}.npy", "w", force_zip64=True) as file, ThreadPoolExecutor(2) as pool:
        npy.write_array_header_1_0(file, {"descr": dtype, "fortran_order": False, "shape": shape})
        for first in range(0, len(starts), _AHEAD):
            for numbers in pool.map(piece, starts[first : first + _AHEAD]):
                file.write(numbers.data.cast("B"))


def _edge_pieces(path: Path) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    # Python 3.12 seeks to the wrong place when two open members share one archive.
    with (
        zipfile.ZipFile(path) as archive,
        zipfile.ZipFile(path) as again,
        archive.open("edge_index.npy") as senders,
        again.open("edge_index.npy") as receivers,
    ):
        npy.read_magic(senders)
        (_, edges), *_ = npy.read_array_header_1_0(senders)
        receivers.seek(senders.tell() + 4 * edges)
        for start in range(0, edges, _PIECE):
            size = 4 * min(_PIECE, edges - start)
            yield (
                np.frombuffer(senders.read(size), "<i4"),
                np.frombuffer(receivers.read(size), "<i4"),
            )


def gcn_probabilities(path: Path, layers: list[tuple], sample: np.ndarray) -> tuple:
    """A two-layer GCN's class probabilities at the sorted `sample`, and every node's in-degree.

    `layers` has each layer's (matrix, bias). This reads the edge list twice, works in float64, and
    uses nothing of nearhop.
    """
    with np.load(path) as file:
        x = file["x"]
    degrees, looped = np.zeros(len(x), np.int64), np.zeros(len(x), bool)

    def mask_of(rows: np.ndarray) -> np.ndarray:
        mask = np.zeros(len(x), bool)
        mask[rows] = True
        return mask

    sampled, last_hop = mask_of(sample), []
    for senders, receivers in _edge_pieces(path):
        np.add.at(degrees, receivers, 1)
        looped[senders[senders == receivers]] = True
        last_hop.append((senders[chosen := sampled[receivers]], receivers[chosen]))
    scale = (degrees + ~looped) ** -0.5

    def convolve(rows: np.ndarray, pieces: Iterator, values: Callable) -> np.ndarray:
        total, wanted = values(rows) * (~looped[rows] * scale[rows])[:, None], mask_of(rows)
        for senders, receivers in pieces:
            senders, receivers = senders[chosen := wanted[receivers]], receivers[chosen]
            places = np.searchsorted(rows, receivers), np.arange(len(senders))
            weights = scipy.sparse.coo_array((scale[senders], places), (len(rows), len(senders)))
            total += weights @ values(senders)
        return total * scale[rows, None]

    (first, first_bias), (second, second_bias) = layers
    near = np.unique(np.concatenate([sample, *(senders for senders, _ in last_hop)]))
    summed = convolve(near, _edge_pieces(path), lambda ids: x[ids].astype(np.float64))
    hidden = np.maximum(summed @ first + first_bias, 0)
    summed = convolve(sample, iter(last_hop), lambda ids: hidden[np.searchsorted(near, ids)])
    return scipy.special.softmax(summed @ second + second_bias, axis=1), degrees

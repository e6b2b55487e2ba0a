"""Writing rows to arbitrary places in .npy files that are larger than memory.

The places are cut into buckets, each as long as one piece of the input. First, each row is appended
to its bucket's stretch of the final file, and its place within the bucket to a scratch file. Then
each stretch is read, put in order and written back. So all disk traffic is in long runs, a hub may
span buckets, and the only extra disk space is four bytes a row.
"""

import io
import math
from collections.abc import Iterable, Mapping
from pathlib import Path

import numba
import numpy as np
from numpy.lib import format as npy

from nearhop.data.store.manifest import ArrayFile
from nearhop.data.store.reading import placed

BUFFER_BYTES = 1 << 28
_BOOKKEEPING_BYTES = 48  # The ids, places and permutations that a row needs beside its own data.


def plan_file(path: Path, dtype: np.dtype, shape: tuple[int, ...]) -> ArrayFile:
    return ArrayFile(path, dtype, shape, len(_header(dtype, shape)))


def piece_length(files: Iterable[ArrayFile]) -> int:
    """How many rows of all these files to hold at once: a power of two."""
    row_bytes = _BOOKKEEPING_BYTES + sum(file.position(1) - file.start for file in files)
    return 1 << max(0, math.floor(math.log2(BUFFER_BYTES / row_bytes)))


def write_in_order(file: ArrayFile, pieces: Iterable[np.ndarray]) -> None:
    # Plain writes report a full disk, where writing through a map would kill the process.
    with file.path.open("wb") as stream:
        stream.write(_header(file.dtype, file.shape))
        for piece in pieces:
            stream.write(np.ascontiguousarray(piece, file.dtype).data)


def write_scattered(
    files: Mapping[str, ArrayFile],
    pieces: Iterable[tuple[np.ndarray, Mapping[str, np.ndarray]]],
    scratch: Path,
) -> None:
    """For each piece `(places, columns)`, set `files[name][places] = columns[name]`.

    Taken together, the pieces' places must name each row exactly once.
    """
    rows, length = next(iter(files.values())).shape[0], piece_length(files.values())
    within = plan_file(scratch / "within.npy", np.dtype(np.int32), (rows,))
    for file in (within, *files.values()):
        write_in_order(file, ())
    starts = np.arange(0, rows, length)

    filled = starts.copy()
    for places, columns in pieces:
        order, counts = _order_by_bucket(places, length.bit_length() - 1, len(starts))
        _append(within, placed((places & (length - 1)).astype(np.int32), order), counts, filled)
        for name, file in files.items():
            _append(file, placed(columns[name], order), counts, filled)
        filled += counts

    for start in starts.tolist():
        count = min(length, rows - start)
        order = _read(within, start, count)
        for file in files.values():
            ordered = placed(_read(file, start, count), order)
            _append(file, ordered, np.array([count]), np.array([start]))
    within.path.unlink()


@numba.njit(cache=True, nogil=True)
def claim_places(keys: np.ndarray, cursors: np.ndarray) -> np.ndarray:
    """Give each key its cursor's value, and advance the cursor: a stable counting sort's step."""
    places = np.empty(len(keys), np.int64)
    for at, key in enumerate(keys):
        places[at] = cursors[key]
        cursors[key] += 1
    return places


def _order_by_bucket(places: np.ndarray, shift: int, buckets: int) -> tuple[np.ndarray, np.ndarray]:
    bucket = places >> shift
    counts = np.bincount(bucket, minlength=buckets)
    return claim_places(bucket, np.cumsum(counts) - counts), counts


def _append(file: ArrayFile, rows: np.ndarray, counts: np.ndarray, at: np.ndarray) -> None:
    """Write the first `counts[0]` rows from row `at[0]` on, the next from `at[1]`, and so on."""
    ends = np.cumsum(counts)
    with file.path.open("r+b") as stream:
        for run in np.flatnonzero(counts):
            stream.seek(file.position(at[run]))
            stream.write(rows[ends[run] - counts[run] : ends[run]].data)


def _read(file: ArrayFile, start: int, count: int) -> np.ndarray:
    shape = (count, *file.shape[1:])
    items = np.fromfile(file.path, file.dtype, math.prod(shape), offset=file.position(start))
    return items.reshape(shape)


def _header(dtype: np.dtype, shape: tuple[int, ...]) -> bytes:
    header = io.BytesIO()
    npy.write_array_header_1_0(header, {"descr": dtype.str, "fortran_order": False, "shape": shape})
    return header.getvalue()

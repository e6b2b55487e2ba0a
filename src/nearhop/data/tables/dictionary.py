"""A column as its distinct values and a code for each row, in time proportional to its length.

One hash table of a million strings misses the processor's cache on every row. So the rows are
first dealt into buckets, equal strings into the same one, and each bucket has a small table.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_BUCKET_ROWS = 1 << 18
_MOST_BUCKETS = 256


def dictionary_encode(column: pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    """`codes` and `values` such that row i holds `values[codes[i]]`. A null is a value."""
    count = min(len(column) // _BUCKET_ROWS, _MOST_BUCKETS)
    if count < 2 or column.type != pa.string() or column.null_count:
        return _encode(column)
    orders, pieces = [], []
    for chunk in column.chunks:
        buckets = _buckets(chunk, count)
        orders.append(np.argsort(buckets, kind="stable").astype(np.int32))
        dealt, sizes = chunk.take(orders[-1]), np.bincount(buckets, minlength=count)
        pieces.append(
            [dealt.slice(*span) for span in zip(sizes.cumsum() - sizes, sizes, strict=True)]
        )

    values, parts, first = [], [], 0
    for bucket in zip(*pieces, strict=True):
        codes, distinct = _encode(pa.chunked_array(bucket))
        parts.append(np.split(codes + first, np.cumsum([len(piece) for piece in bucket[:-1]])))
        values.append(distinct)
        first += len(distinct)

    codes = np.empty(len(column), np.int32)
    chunks = np.split(codes, np.cumsum([len(order) for order in orders[:-1]]))
    for rows, order, found in zip(chunks, orders, zip(*parts, strict=True), strict=True):
        rows[order] = np.concatenate(found)
    return codes, pa.concat_arrays(values)


def _encode(column: pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    encoded = pc.dictionary_encode(column, "encode").combine_chunks()
    return encoded.indices.to_numpy(), encoded.dictionary


def _buckets(strings: pa.Array, count: int) -> np.ndarray:
    """A hash of each string's length and of four of its bytes. Only speed depends on its spread."""
    _, offsets, content = strings.buffers()
    if not len(strings) or not content:
        return np.zeros(len(strings), np.uint8)
    bounds = np.frombuffer(offsets, np.int32, len(strings) + 1, 4 * strings.offset)
    starts, lengths, data = bounds[:-1], np.diff(bounds), np.frombuffer(content, np.uint8)
    mixed = lengths.astype(np.uint32)
    for place in (lengths >> 2, lengths >> 1, 3 * lengths >> 2, lengths - 1):
        mixed = (mixed + data.take(starts + place, mode="clip")) * np.uint32(0x9E3779B1)
    return ((mixed >> 16) * count >> 16).astype(np.uint8) * (lengths > 0)

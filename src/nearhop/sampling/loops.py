"""The sampler's compiled loops. They release the interpreter's lock, so threads run them at once.

They check no bounds, and allocate nothing, which keeps numba's compilation short.
"""

import numba
import numpy as np

_compiled = numba.njit(cache=True, nogil=True)
_FEW = 32
"""Up to this fan-out, comparing each draw with the earlier ones beats visiting every edge."""
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def frozen(array: np.ndarray) -> np.ndarray:
    """A plain read-only view, so that one compiled version serves arrays and memory maps."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


@_compiled
def _mix(bits: np.uint64) -> np.uint64:
    """A bijection in which each input bit sways every output bit (SplitMix64's)."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@_compiled
def _below(stream: np.uint64, draw: int, bound: int) -> np.int64:
    """The stream's draw from `range(bound)`."""
    bits = _mix(stream + np.uint64(draw) * _GOLDEN) >> np.uint64(11)
    return np.int64(np.int64(bits) * 2.0**-53 * bound)


@_compiled
def locate(
    offsets: np.ndarray, rows: np.ndarray, fanout: int, spans: np.ndarray, kept: np.ndarray
) -> None:
    """Write each row's first slot and degree to `spans`, and the offsets of its draws to `kept`."""
    kept[0] = 0
    for i in range(len(rows)):
        spans[i, 0] = offsets[rows[i]]
        spans[i, 1] = degree = offsets[rows[i] + 1] - spans[i, 0]
        kept[i + 1] = kept[i] + (degree if fanout < 0 or degree < fanout else fanout)


@_compiled
def draw(
    spans: np.ndarray, kept: np.ndarray, ids: np.ndarray, key: np.uint64, slots: np.ndarray
) -> None:
    """Write each row's slots: a uniform subset that depends only on `key` and the row's id."""
    for i in range(len(ids)):
        first, degree = spans[i, 0], spans[i, 1]
        at, count = kept[i], kept[i + 1] - kept[i]
        stream = _mix(key + np.uint64(ids[i]) * _GOLDEN)
        if count == degree:
            for j in range(count):
                slots[at + j] = first + j
        elif count <= _FEW:  # Floyd's algorithm
            for j in range(count):
                last = degree - count + j
                slot, taken = first + _below(stream, j, last + 1), False
                for earlier in range(j):
                    taken |= slots[at + earlier] == slot
                slots[at + j] = first + last if taken else slot
        else:  # Each edge in turn is taken with probability (still wanted) / (still to come).
            for j in range(degree):
                if _below(stream, j, degree - j) < kept[i + 1] - at:
                    slots[at] = first + j
                    at += 1


@_compiled
def number(rows: np.ndarray, places: np.ndarray, found: np.ndarray, count: int) -> int:
    """Replace `rows` by their places in `found[:count]`, adding new ones. Returns the new count.

    `places` is the inverse of `found`, and -1 elsewhere. `found` needs one entry to spare.
    """
    for i in range(len(rows)):
        row = rows[i]
        # No branch: whether a row is new cannot be predicted.
        new = np.int32(places[row] < 0)
        rows[i] = places[row] = places[row] + new * (count + 1)
        found[count] = row
        count += int(new)
    return count


@_compiled
def transpose(
    offsets: np.ndarray,
    senders: np.ndarray,
    first_edge: int,
    starts: np.ndarray,
    receivers: np.ndarray,
    edges: np.ndarray,
) -> None:
    """Group by sender, with a stable counting sort. `starts` is zeros, with one entry to spare."""
    for slot in range(offsets[-1]):
        starts[senders[slot] + 2] += 1
    for i in range(2, len(starts)):
        starts[i] += starts[i - 1]
    for receiver in range(len(offsets) - 1):
        for slot in range(offsets[receiver], offsets[receiver + 1]):
            at = starts[senders[slot] + 1]
            starts[senders[slot] + 1] = at + 1
            receivers[at], edges[at] = receiver, first_edge + slot


@_compiled
def spread(offsets: np.ndarray, senders: np.ndarray, values: np.ndarray, sums: np.ndarray) -> None:
    """Add each row's value to the sums of its senders. Rows of value 0 are not read."""
    for row in range(len(values)):
        if values[row] != 0:
            for slot in range(offsets[row], offsets[row + 1]):
                sums[senders[slot]] += values[row]

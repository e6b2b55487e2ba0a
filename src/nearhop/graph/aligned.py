"""Host arrays that JAX on a CPU reads in place, with no copy."""

import math
from typing import Any

import numpy as np

_ALIGNMENT = 64


def aligned_empty(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    data = np.empty(size + _ALIGNMENT, np.uint8)
    start = -data.ctypes.data % _ALIGNMENT
    return data[start : start + size].view(dtype).reshape(shape)


def aligned_rows(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`array[rows]`, for rows that are in range."""
    found = aligned_empty((len(rows), *array.shape[1:]), array.dtype)
    return array.take(rows, 0, found, mode="clip")


def filled(values: np.ndarray, size: int, fill: Any, dtype: type = np.int32) -> np.ndarray:
    """`values`, and then `fill` up to `size`."""
    result = aligned_empty((size,), dtype)
    result[: len(values)], result[len(values) :] = values, fill
    return result

"""Which elements a `gather` reads and a `scatter` writes, worked out with NumPy."""

from dataclasses import dataclass

import numpy as np

from nearhop.kernels.dataflow import Node


@dataclass(frozen=True)
class Windows:
    """The elements that move: a gather's result, or a scatter's updates.

    One whose window starts at `start` is element `base + start @ strides` of the flat operand.

    Attributes:
        index: For each element, the place of each component of its start in the flat indices.
        last: For each component, the largest start at which a window fits.
    """

    base: np.ndarray
    index: np.ndarray
    strides: np.ndarray
    last: np.ndarray


def windows(node: Node) -> Windows:
    # Both kinds of dimension numbers list the same five things, under different names.
    inside, dropped, indexed, batched, index_batched = node.params["dimension_numbers"]
    operand, indices = (arg.shape for arg in node.args[:2])
    shape = node.shape if node.op == "gather" else node.args[2].shape
    grid = np.indices(shape)
    batch = [grid[axis] for axis in range(len(shape)) if axis not in inside]
    place, size = np.zeros((len(operand), *shape), int), np.ones(len(operand), int)
    kept = [axis for axis in range(len(operand)) if axis not in (*dropped, *batched)]
    for axis, own in zip(kept, inside, strict=True):
        place[axis], size[axis] = grid[own], shape[own]
    for axis, own in zip(batched, index_batched, strict=True):
        place[axis] = batch[own]
    strides = np.array([np.prod(operand[axis + 1 :]) for axis in range(len(operand))], int)
    index = np.arange(np.prod(indices, dtype=int)).reshape(indices)[tuple(batch)]
    return Windows(
        np.tensordot(strides, place, 1),
        np.broadcast_to(index, (*shape, len(indexed))),
        strides[list(indexed)],
        (np.array(operand, int) - size)[list(indexed)],
    )


def rounds(places: np.ndarray) -> list[np.ndarray]:
    """The positions in flat `places`, in groups within which no place occurs twice."""
    left, groups = np.arange(places.size), []
    while left.size:
        first = np.sort(np.unique(places.take(left), return_index=True)[1])
        groups.append(left[first])
        left = np.delete(left, first)
    return groups

"""A typed graph with its metapaths' edges, in a file that the peers can read without nearhop."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import sparse

RGCN_LAYERS, HAN_HEADS, HAN_WIDTH = 3, 8, 64
TINY = "tiny"


@dataclass(frozen=True)
class TypedProblem:
    """All edges are (senders, receivers), sorted by receiver.

    Attributes:
        x: The features of the types that have any.
        relations: Each one's sender type, receiver type and edges.
        metapaths: Each one's edges, among the nodes of the `target` type.
        labels: Of the nodes `train`: a class each, or a row of 0s and 1s.
    """

    counts: dict[str, int]
    target: str
    classes: int
    x: dict[str, sparse.csr_array]
    relations: list[tuple[str, str, np.ndarray]]
    metapaths: list[np.ndarray]
    train: np.ndarray
    labels: np.ndarray

    def save(self, path: Path) -> None:
        """The file appears whole or not at all."""
        arrays: list[np.ndarray] = []

        def reference(value: np.ndarray | sparse.csr_array) -> dict:
            if sparse.issparse(value):
                return {"csr": (value.data, value.indices, value.indptr), "shape": value.shape}
            arrays.append(value)
            return {"array": f"arr_{len(arrays) - 1}"}

        fields = json.dumps(vars(self), default=reference)
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez(unfinished := path.with_suffix(".part.npz"), *arrays, fields=fields)
        unfinished.replace(path)


def read_typed(path: str) -> TypedProblem:
    def fetch(value: dict) -> object:
        if "csr" in value:
            return sparse.csr_array(tuple(value["csr"]), shape=value["shape"])
        return file[value["array"]] if "array" in value else value

    with np.load(path) as file:
        return TypedProblem(**json.loads(str(file["fields"]), object_hook=fetch))

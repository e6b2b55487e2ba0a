"""The columns of `nearhop predict`'s table for each task, under the user's own ids and labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow
from pyarrow import compute
from scipy.special import expit, softmax

from nearhop.data.prediction_table import Columns


def node_columns(
    task: str,
    outputs: np.ndarray,
    ids: np.ndarray | None,
    names: Sequence[str] | None,
    further: str,
    embeddings: np.ndarray | None = None,
) -> Columns:
    """`id,prediction`, and then what `further` names. `names` are the classes' or labels'."""
    # A model may have more outputs than there are classes, and those have no name.
    outputs = outputs if names is None else outputs[:, : len(names)]
    known = None if names is None else pyarrow.array(names, pyarrow.string())
    named = _namer(ids)

    def columns(rows: slice) -> dict[str, Any]:
        # NumPy reduces short rows faster when the columns are contiguous.
        scores = np.asfortranarray(outputs[rows], np.result_type(outputs.dtype, np.float32))
        if task == "classification":
            prediction = scores.argmax(1) if known is None else known.take(scores.argmax(1))
        else:
            prediction = _joined(scores > 0, known) if task == "multilabel" else scores[:, 0]
        found = {"id": named(np.arange(rows.start, rows.stop)), "prediction": prediction}
        if further == "probabilities":
            chances = softmax(scores, axis=1) if task == "classification" else expit(scores)
            return found | _spread("probability", chances, names)
        if embeddings is not None:
            return found | _spread("embedding", embeddings[rows])
        return found | (_spread("output", scores, names) if further == "outputs" else {})

    return columns


def partner_columns(
    partners: np.ndarray, logits: np.ndarray, outputs: np.ndarray, ids: Any, further: str
) -> Columns:
    """`id,prediction,probability,prediction_2,probability_2,...`. A partner of -1 stays empty."""
    named = _namer(ids)

    def columns(rows: slice) -> dict[str, Any]:
        found = {"id": named(np.arange(rows.start, rows.stop))}
        for rank in range(partners.shape[1]):
            partner, suffix = partners[rows, rank], f"_{rank + 1}" if rank else ""
            found[f"prediction{suffix}"] = named(pyarrow.array(partner, mask=partner < 0))
            for name, values in _rated(logits[rows, rank], further).items():
                found[name + suffix] = pyarrow.array(values, mask=partner < 0)
        return found | (_spread("embedding", outputs[rows]) if further == "embeddings" else {})

    return columns


def pair_columns(pairs: np.ndarray, logits: np.ndarray, ids: Any, further: str) -> Columns:
    """`sender,receiver,probability`, in the order in which the pairs were given."""
    named = _namer(ids)

    def columns(rows: slice) -> dict[str, Any]:
        ends = {"sender": named(pairs[rows, 0]), "receiver": named(pairs[rows, 1])}
        return ends | _rated(logits[rows], further)

    return columns


def _namer(ids: np.ndarray | None) -> Any:
    """The function from node numbers to the user's ids."""
    return (lambda numbers: numbers) if ids is None else pyarrow.array(ids).take


def _rated(logits: np.ndarray, further: str) -> dict[str, np.ndarray]:
    if further == "probabilities":
        return {"probability": expit(logits)}
    return {"output": logits} if further == "outputs" else {}


def _spread(prefix: str, values: np.ndarray, names: Sequence[str] | None = None) -> dict[str, Any]:
    flat = values.reshape(len(values), np.prod(values.shape[1:], dtype=int))
    columns = np.ascontiguousarray(flat.T, np.result_type(values.dtype, np.float32))
    return {f"{prefix}_{names[i] if names else i}": column for i, column in enumerate(columns)}


def _joined(chosen: np.ndarray, names: Any) -> Any:
    """The names of each row's chosen labels, with "|" between them."""
    labels = pyarrow.array(np.nonzero(chosen)[1])
    labels = labels.cast(pyarrow.string()) if names is None else names.take(labels)
    offsets = np.concatenate([[0], np.cumsum(chosen.sum(1))]).astype(np.int32)
    return compute.binary_join(pyarrow.ListArray.from_arrays(offsets, labels), "|")

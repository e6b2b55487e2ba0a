"""The metrics, on the host. Each function gives several by name, from one pass over the data."""

from collections.abc import Iterable

import numpy as np

Metrics = dict[str, float]


def of_classes(predicted: np.ndarray, classes: np.ndarray) -> Metrics:
    """Accuracy and F1. Macro-F1 averages over the classes that occur or are predicted."""
    right = classes[predicted == classes]
    size = np.bincount(np.concatenate([predicted, classes]))
    both = np.bincount(right, minlength=len(size))
    return {"accuracy": len(right) / len(classes), **_f1(both[size > 0], size[size > 0])}


def of_labels(predicted: np.ndarray, labels: np.ndarray) -> Metrics:
    """F1 of two boolean matrices, with a column for each label."""
    return _f1((predicted & labels).sum(0), predicted.sum(0) + labels.sum(0))


def _f1(both: np.ndarray, size: np.ndarray) -> Metrics:
    """F1 = 2 |predicted and true| / (|predicted| + |true|), and 0 where both are empty."""
    return {
        "macro_f1": float(np.mean(2 * both / np.maximum(size, 1))),
        "micro_f1": float(2 * both.sum() / max(size.sum(), 1)),
    }


def of_numbers(predicted: np.ndarray, targets: np.ndarray) -> Metrics:
    """R2 = 1 - mean squared error / variance, and the errors' root mean square and mean size.

    Each is averaged over the columns. R2 is left out if a column of `targets` is constant.
    """
    errors, targets = np.float64(predicted) - targets, targets.astype(np.float64)
    squared = np.mean(errors**2, axis=0)
    found = {"rmse": float(np.sqrt(squared).mean()), "mae": float(np.abs(errors).mean())}
    if not np.ptp(targets, axis=0).all():
        return found
    return {"r2": float(np.mean(1 - squared / targets.var(axis=0))), **found}


def roc_auc(positives: np.ndarray, negatives: np.ndarray) -> float:
    """The chance that a positive scores above a negative. A tie counts half."""
    return of_ranking(positives, negatives)["roc_auc"]


def of_ranking(positives: np.ndarray, negatives: np.ndarray, hits: Iterable[int] = ()) -> Metrics:
    """ROC AUC, Hits@K and MRR, with each positive's score ranked among all the negatives'.

    Hits@K is the share of positives that fewer than K negatives reach. MRR is the mean of
    1 / rank, where a tied negative adds half a place. Neither array may be empty.
    """
    # Searching for sorted values stays in the cache.
    positives, negatives = np.sort(positives), np.sort(negatives)
    reaching = len(negatives) - np.searchsorted(negatives, positives, "left")
    above = len(negatives) - np.searchsorted(negatives, positives, "right")
    ahead = (reaching + above) / 2
    return {
        "roc_auc": float(1 - ahead.mean() / len(negatives)),
        **{f"hits@{k}": float(np.mean(reaching < k)) for k in hits},
        "mrr": float(np.mean(1 / (1 + ahead))),
    }

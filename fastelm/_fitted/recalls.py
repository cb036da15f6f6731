"""From counts of right answers to recalls and G-means."""

import numpy as np


def geometric_mean(recalls: np.ndarray) -> np.ndarray:
    """Over the last axis, by logarithms: a product of many recalls would underflow."""
    with np.errstate(divide="ignore"):
        return np.exp(np.log(recalls).mean(axis=-1))


def fold_recalls(hits: np.ndarray, valid_weight: np.ndarray) -> np.ndarray:
    """Recalls in the shape of `hits`: NaN where a fold lacks the class."""
    totals = np.where(valid_weight > 0, valid_weight, np.nan)
    return np.minimum(hits / totals[:, None], 1)


def selection_recalls(hits: np.ndarray, valid_weight: np.ndarray) -> np.ndarray:
    """The recalls to average: those of the folds with every class, or else of all folds pooled."""
    complete = valid_weight.all(axis=1)
    if complete.any():
        return fold_recalls(hits[:, complete], valid_weight[complete])
    seen = valid_weight.any(axis=0)
    if not seen.any():  # no row could be spared for validation
        return np.zeros_like(hits[:, :1])
    pooled = fold_recalls(hits.sum(axis=1, keepdims=True), valid_weight.sum(axis=0, keepdims=True))
    return pooled[..., seen]

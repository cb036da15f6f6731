"""Choose each network's ridge strength, and its share of the ensemble."""

from typing import NamedTuple

import numpy as np

from fastelm._engine.score import Scores

# Divided by the root of the rarest class's size, this is about a score's standard error.
_TEMPERATURE = 0.2


class Selection(NamedTuple):
    ridge: np.ndarray  # for each network, the index of its best ridge strength
    scores: np.ndarray  # each network's selection score, with that strength
    best: int
    shares: np.ndarray


def select(scores: Scores, combine: str, support: np.ndarray) -> Selection:
    """Ties go to the earliest, which is the incumbent."""
    # One class that no candidate ever finds makes every G-mean 0. Mean recall still ranks them.
    merit = scores.selection if scores.selection.any() else scores.mean_recalls
    merit = merit.round(12)  # equal scores mustn't be told apart by their rounding errors
    ridge = merit.argmax(axis=1)
    merit = merit.max(axis=1)
    best = int(merit.argmax())
    if combine == "best":
        shares = np.arange(len(merit)) == best
    elif combine == "weighted":
        shares = np.exp((merit - merit[best]) * support.min() ** 0.5 / _TEMPERATURE)
    else:
        shares = np.ones(len(merit))
    return Selection(ridge, scores.selection.max(axis=1), best, shares / shares.sum())

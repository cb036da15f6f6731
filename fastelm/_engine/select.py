"""Choose each network's ridge strength, and its share of the ensemble."""

from typing import NamedTuple

import numpy as np

_TEMPERATURE = 0.02


class Selection(NamedTuple):
    ridge: np.ndarray  # for each network, the index of its best ridge strength
    scores: np.ndarray  # each network's selection score, with that strength
    best: int
    shares: np.ndarray


def select(scores: np.ndarray, mean_recalls: np.ndarray, combine: str) -> Selection:
    """Both arrays are (networks, ridges). Ties go to the earliest, which is the incumbent."""
    # One class that no candidate ever finds makes every G-mean 0. Mean recall still ranks them.
    merit = scores if scores.any() else mean_recalls
    ridge = merit.argmax(axis=1)
    merit = merit.max(axis=1)
    best = int(merit.argmax())
    if combine == "best":
        shares = np.arange(len(merit)) == best
    elif combine == "weighted":
        shares = np.exp((merit - merit[best]) / _TEMPERATURE)
    else:
        shares = np.ones(len(merit))
    return Selection(ridge, scores.max(axis=1), best, shares / shares.sum())

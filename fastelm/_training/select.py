"""Choose each network's ridge strength, and its share of the ensemble."""

from typing import NamedTuple

import numpy as np

from .score import Scores

# Divided by the root of the rarest class's size, this is about a score's standard error.
_TEMPERATURE = 0.2


class Selection(NamedTuple):
    """Each array has an entry for each network drawn, which holds for its best ridge strength."""

    choices: np.ndarray  # that strength's position among those tried
    alphas: np.ndarray
    fold_scores: np.ndarray  # (networks, splits)
    scores: np.ndarray
    best: int
    shares: np.ndarray


def select(
    scores: Scores, alphas: tuple[float, ...], combine: str, support: np.ndarray
) -> Selection:
    """Ties go to the earliest, which is the incumbent."""
    # One class that no candidate ever finds makes every G-mean 0. Mean recall still ranks them.
    merit = scores.selection if scores.selection.any() else scores.mean_recalls
    merit = merit.round(12)  # equal scores mustn't be told apart by their rounding errors
    choices = merit.argmax(axis=1)
    merit = merit.max(axis=1)
    best = int(merit.argmax())
    if combine == "best":
        shares = np.arange(len(merit)) == best
    elif combine == "weighted":
        shares = np.exp((merit - merit[best]) * support.min() ** 0.5 / _TEMPERATURE)
    else:
        shares = np.ones(len(merit))
    folds, top = scores.folds[np.arange(len(merit)), :, choices], scores.selection.max(axis=1)
    return Selection(choices, np.array(alphas)[choices], folds, top, best, shares / shares.sum())

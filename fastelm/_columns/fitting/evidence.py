"""Linear scores that gather a class's evidence from thousands of rare sparse columns."""

from typing import Any

import numpy as np

from .supervision import Supervision
from .tallies import FEWEST_ROWS

_PRIOR_COUNT = 4.0  # a column's coefficient is halved when it is seen about this often
_STEPS = 8


def fit_evidence(design: Any, labels: Supervision) -> tuple[np.ndarray, np.ndarray]:
    """Return coefficients for new rows, (columns, scored classes), and those of each fit.

    There is a fit for each set of sources. New rows get the mean of the final version's, so they
    score on the scale of held-out rows.
    """
    sets, chosen, _, are_earlier = labels.sources
    of_sets = np.empty((len(sets), design.shape[1], labels.n_scores))
    for own, folds in zip(of_sets, sets, strict=True):
        own[:] = _balanced_ridge(design, labels, labels.counts * folds[labels.folds])
    if are_earlier:
        return _balanced_ridge(design, labels, labels.counts), of_sets
    return of_sets[chosen[0]].mean(axis=0), of_sets


def _balanced_ridge(design: Any, labels: Supervision, counts: np.ndarray) -> np.ndarray:
    """Ridge regression on the outcomes, each class weighing the same.

    A fixed number of conjugate-gradient steps, for all classes at once. The sums avoid BLAS, whose
    rounding depends on its thread count.
    """
    in_class = np.bincount(labels.codes, counts, labels.n_codes)
    present = in_class[in_class > 0]
    if len(present) < min(2, labels.n_codes):
        return np.zeros((design.shape[1], labels.n_scores))
    # The total is the effective sample size, which the rare classes limit.
    total = len(present) ** 2 / (1 / present).sum()
    share = (counts / np.where(in_class > 0, in_class, 1)[labels.codes] / len(present))[:, None]
    transposed, penalty = design.T, _PRIOR_COUNT / total
    is_known = transposed.sign().power(2) @ (labels.n_rows * (counts > 0)) >= FEWEST_ROWS

    def gather(values: np.ndarray) -> np.ndarray:  # centring stands in for an intercept
        return transposed @ (share * (values - (share * values).sum(axis=0))) * is_known[:, None]

    diagonal = design.power(2).T @ share + penalty
    residual = gather(labels.outcomes())
    solution, direction = np.zeros_like(residual), residual / diagonal
    error = (residual * direction).sum(axis=0)
    for _ in range(_STEPS):
        curved = gather(design @ direction) + penalty * direction
        step = _ratio(error, (direction * curved).sum(axis=0))
        solution += step * direction
        residual -= step * curved
        scaled = residual / diagonal
        error, previous = (residual * scaled).sum(axis=0), error
        direction = scaled + _ratio(error, previous) * direction
    return solution


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 0)

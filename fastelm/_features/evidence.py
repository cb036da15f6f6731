"""Linear scores that gather a class's evidence from thousands of rare sparse columns."""

from typing import Any

import numpy as np

from .targets import Supervision

_PRIOR_COUNT = 4.0  # a column's coefficient is halved when it is seen about this often
_STEPS = 8


def fit_evidence(design: Any, targets: Supervision) -> tuple[np.ndarray, np.ndarray]:
    """Return coefficients (columns by scored groups), and the rows' cross-fitted scores.

    The coefficients are the mean of the folds', so new rows score on the scale of held-out ones.
    """
    coefficients = np.zeros((design.shape[1], len(targets.scored_groups)))
    scores = np.empty((design.shape[0], len(targets.scored_groups)))
    for rows, counts in targets.splits():
        of_fold = _balanced_ridge(design, targets, counts)
        scores[rows] = design[rows] @ of_fold
        coefficients += of_fold
    return coefficients / len(np.unique(targets.folds)), scores


def _balanced_ridge(design: Any, targets: Supervision, counts: np.ndarray) -> np.ndarray:
    """Ridge regression on the group indicators, each group weighing the same.

    A fixed number of conjugate-gradient steps, for all groups at once. The sums avoid BLAS, whose
    rounding depends on its thread count.
    """
    in_group = np.bincount(targets.groups, counts, targets.n_groups)
    present = in_group[in_group > 0]
    if len(present) < 2:
        return np.zeros((design.shape[1], len(targets.scored_groups)))
    # The total is the effective sample size, which the rare classes limit.
    total = len(present) ** 2 / (1 / present).sum()
    share = (counts / np.where(in_group > 0, in_group, 1)[targets.groups] / len(present))[:, None]
    transposed, penalty = design.T, _PRIOR_COUNT / total

    def gather(values: np.ndarray) -> np.ndarray:  # centring stands in for an intercept
        return transposed @ (share * (values - (share * values).sum(axis=0)))

    diagonal = design.power(2).T @ share + penalty
    residual = gather(targets.groups[:, None] == np.array(targets.scored_groups))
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

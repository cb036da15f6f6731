"""Linear scores that gather each class's evidence from very many sparse columns."""

from typing import Any

import numpy as np

from .target_encoding import FEWEST_STORED_ROWS, Supervision

_STEPS = 8  # of conjugate gradients
_BATCHED_CELLS = 1 << 19  # fits that are solved together share each pass over the matrix


def fit_evidence(
    design: Any, labels: Supervision, ridge: float, is_balanced: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients for new rows, (columns, scores), and those of each set of sources.

    New rows get the mean of the final version's, so they score on the scale of held-out rows. A
    coefficient is halved where its column's squares add up to about `ridge`. If `is_balanced`, each
    class weighs the same.
    """
    sets, chosen, _, are_earlier = labels.sources
    sets = np.vstack([sets, np.ones_like(sets[:1])]) if are_earlier else sets
    size = max(1, _BATCHED_CELLS // (max(design.shape) * labels.n_scores))
    batches = (sets[first : first + size].T[labels.folds] for first in range(0, len(sets), size))
    fits = np.concatenate([_solve(design, labels, own, ridge, is_balanced) for own in batches])
    return (fits[-1], fits[:-1]) if are_earlier else (fits[chosen[0]].mean(axis=0), fits)


def _solve(
    design: Any, labels: Supervision, used: np.ndarray, ridge: float, is_balanced: bool
) -> np.ndarray:
    """Ridge regression on the outcomes, as (fits, columns, scores).

    `used` is (rows, fits). It takes a fixed number of conjugate-gradient steps. The sums avoid
    BLAS, whose rounding depends on its thread count.
    """
    counts, transposed = labels.counts[:, None] * used, design.T
    codes, n_codes = (labels.codes, labels.n_codes) if is_balanced else (0 * labels.codes, 1)
    in_class = np.array([np.bincount(codes, own, n_codes) for own in counts.T]).T
    n_present, shares = (in_class > 0).sum(axis=0), _ratio(np.ones_like(in_class), in_class)
    share = (counts * (shares / n_present.clip(1))[codes])[..., None]
    # Over the effective sample size, which the rare classes limit.
    penalty = (ridge * shares.sum(axis=0) / n_present.clip(1) ** 2)[:, None]

    def times(matrix: Any, values: np.ndarray) -> np.ndarray:
        return (matrix @ values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])

    is_known = times(abs(transposed.sign()), labels.n_rows[:, None] * used) >= FEWEST_STORED_ROWS
    is_known = (is_known & (n_present >= min(2, n_codes)))[..., None]

    def gather(values: np.ndarray) -> np.ndarray:  # centring stands in for an intercept
        return times(transposed, share * (values - (share * values).sum(axis=0))) * is_known

    diagonal = times(transposed.power(2), share) + penalty
    residual = gather(labels.outcomes()[:, None])
    solution, direction = np.zeros_like(residual), _ratio(residual, diagonal)
    error = (residual * direction).sum(axis=0)
    for _ in range(_STEPS):
        curved = gather(times(design, direction)) + penalty * direction
        step = _ratio(error, (direction * curved).sum(axis=0))
        solution += step * direction
        residual -= step * curved
        scaled = _ratio(residual, diagonal)
        error, previous = (residual * scaled).sum(axis=0), error
        direction = scaled + _ratio(error, previous) * direction
    return solution.swapaxes(0, 1)


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 0)

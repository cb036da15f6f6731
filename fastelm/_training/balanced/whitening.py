"""The directions in input space along which dense nodes are drawn, before any label is seen."""

import numpy as np
from numpy.random import Generator

from ..rows import TrainingRows
from .nodes import Directions, draw_by_weight

# Wider data is represented by this many rows, which bounds the eigenproblems.
_MAX_RANK = 1024


def whitening_directions(rows: TrainingRows, columns: slice, rng: Generator) -> Directions:
    """Partly undo the columns' correlations, so that their common trend doesn't drown the rest.

    The fewer the rows for each column, the less is undone; nodes stay within the rows' span.
    """
    S, weight = rows.sample.Z[:, columns], rows.sample.weight
    n, d = int(rows.support.sum()), S.shape[1]
    if min(n, d) > _MAX_RANK:
        n, order = _MAX_RANK, rows.order
        S, weight = S[draw_by_weight(order, weight[order].cumsum(), n, rng)], np.ones(n)
    Q = centred(S, weight)
    if len(Q) >= d:
        variance, axes = np.linalg.eigh(Q.T @ Q)
    else:
        variance, row_axes = np.linalg.eigh(Q @ Q.T)
        axes = Q.T @ row_axes / np.sqrt(np.maximum(variance, 1e-300))
    mean_variance = variance.sum() / d
    kept = variance > max(1e-8 * mean_variance, 1e-20)
    gain = 1 / np.sqrt(variance[kept] + mean_variance * (0.01 + (d / n) ** 2))
    shape = axes[:, kept] * gain / np.sqrt(variance[kept] @ gain**2)
    return Directions(axes[:, kept], shape, columns, rows.sample.Z.shape[1])


def centred(S: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Q such that QᵀQ is the weighted covariance."""
    share = weight / weight.sum()
    Q = S - share @ S
    Q *= np.sqrt(share)[:, None]
    return Q

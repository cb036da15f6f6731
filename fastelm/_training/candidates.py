"""Solve the drawn networks. Each, with one ridge strength, is a candidate for the ensemble."""

from typing import NamedTuple

import numpy as np

from fastelm._base.pool import Pool
from fastelm._fitted.layer import Layer
from fastelm._solve.least_squares import Alphas, TooCoarse, solve_networks
from .loss import SquaredLoss
from .rows import TrainingRows


class Candidates(NamedTuple):
    layers: list[Layer]
    alphas: Alphas
    betas: list[np.ndarray]  # for each network, as `solve_networks` gives them
    rows: TrainingRows
    dtype: str


def solve_candidates(
    layers: list[Layer],
    alphas: Alphas,
    rows: TrainingRows,
    loss: SquaredLoss,
    dtype: str,
    pool: Pool,
) -> Candidates:
    """Solve in `dtype`, or in float64 if that is too coarse."""
    cast = [layer.astype(dtype) for layer in layers]
    try:
        betas = solve_networks(loss.over_splits(rows.feed(dtype), rows.splits), cast, alphas, pool)
    except TooCoarse:
        return solve_candidates(layers, alphas, rows, loss, "float64", pool)
    return Candidates(cast, alphas, betas, rows, dtype)

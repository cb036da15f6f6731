"""Solve the drawn networks. Each, with one ridge strength, is a candidate for the ensemble."""

from typing import NamedTuple

import numpy as np

from fastelm._base.pool import Pool
from fastelm._fitted.layer import Layer
from fastelm._solve.least_squares import Alphas, TooCoarse, solve_networks
from .loss import SquaredLoss
from .rows import TrainingRows


class Drawn(NamedTuple):
    layers: list[Layer]
    alphas: Alphas
    rows: TrainingRows  # to solve and score them on
    barred: np.ndarray | None = None  # the candidates that can't be chosen, as (networks, alphas)


class Candidates(NamedTuple):
    layers: list[Layer]
    alphas: Alphas
    rows: TrainingRows
    barred: np.ndarray | None
    betas: list[np.ndarray]  # for each network, as `solve_networks` gives them
    dtype: str


def solve_candidates(drawn: Drawn, loss: SquaredLoss, dtype: str, pool: Pool) -> Candidates:
    """Solve in `dtype`, or in float64 if that is too coarse."""
    layers, alphas, rows, barred = drawn
    cast = [layer.astype(dtype) for layer in layers]
    try:
        betas = solve_networks(loss.over_splits(rows.feed(dtype), rows.splits), cast, alphas, pool)
    except TooCoarse:
        return solve_candidates(drawn, loss, "float64", pool)
    return Candidates(cast, alphas, rows, barred, betas, dtype)

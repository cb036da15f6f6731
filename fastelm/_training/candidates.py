"""Solve the drawn networks. Each, with one ridge strength, is a candidate for the ensemble."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastelm._base.pool import Pool
from fastelm._fitted.layer import Layer
from fastelm._rows.splits import sides
from fastelm._solve.least_squares import Alphas, TooCoarse, solve_networks
from fastelm._solve.problem import Problem, ResidentFeed
from .loss import SquaredLoss, pose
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
        solved = [solve_networks(own, cast, alphas, pool) for own in _problems(rows, loss, dtype)]
    except TooCoarse:
        return solve_candidates(drawn, loss, "float64", pool)
    betas = [own[0] if len(own) == 1 else np.concatenate(own) for own in zip(*solved, strict=True)]
    return Candidates(cast, alphas, rows, barred, betas, dtype)


def _problems(rows: TrainingRows, loss: SquaredLoss, dtype: str) -> Iterator[Problem]:
    """One for all the splits, unless each trains on its own version of the rows."""
    if not rows.has_versions:
        yield loss.over_splits(rows.feed(dtype), rows.splits)
        return
    sample, n_splits = rows.sample, len(rows.splits)
    for split, factors in enumerate(loss.factors(rows.splits)):
        Z = rows.all_versions.take(rows.split_columns[split], axis=1).astype(dtype, copy=False)
        is_used = sides(sample.folds, split)[0] if split < n_splits else True
        codes = np.where(is_used, sample.codes, -1)
        block = sample._replace(Z=Z, codes=codes, folds=np.zeros_like(codes))
        yield pose(ResidentFeed(block), factors[None], loss.n_targets, complement=False)

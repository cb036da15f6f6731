"""Constraints as the booster needs them: on the columns of Z, on directions, and on rules.

A sum of monotone terms is monotone. So a boosted model is, if its links, each of its stages and
each of its rules are. `kernels.constraints` sees to the stages.
"""

import numpy as np
from scipy.linalg import cho_factor, cho_solve, cholesky, solve_triangular

from fastelm._base import labels
from fastelm._base.forking import no_fork
from fastelm._training.rows import TrainingRows
from fastelm.kernels.constraints import Limits

NO_LIMITS = Limits(np.empty(0, np.int32), np.empty((0, 1), np.int64))
_WORD_BITS = 64
_CLEAR_TREND = 4.0  # in standard errors


def column_limits(rows: TrainingRows) -> Limits:
    """Of each column of Z. A number's two views rise with it, but its flag for a gap doesn't."""
    if (constraints := rows.constraints) is None:
        return NO_LIMITS
    origins, scaler = rows.encoding.origins(), rows.encoding.scaler
    signs = np.array([constraints.signs[list(own)].sum() for own in origins], np.int32)
    signs[scaler.n_scaled : scaler.first_rank] = 0
    signs *= 1 if constraints.code else -1  # a score is for the second class
    groups = np.array([constraints.groups_of(own) for own in origins])
    groups = np.pad(groups, ((0, 0), (0, -groups.shape[1] % _WORD_BITS)))
    return Limits(signs, np.packbits(groups, axis=1).view(np.int64))


def contrary_signs(limits: Limits, rows: TrainingRows) -> list[str]:
    """A warning if the signs seem to be meant for the other class."""
    (Z, codes, *_), census = rows.sample, rows.census
    if not (rows.constraints and limits.signs.any() and len(census.classes) == 2):
        return []
    ranks = limits.signs * (np.arange(len(limits.signs)) >= rows.encoding.scaler.first_rank)
    trend, codes = Z @ ranks.astype(Z.dtype), codes - codes.mean()
    if trend @ codes >= -_CLEAR_TREND * trend.std() * np.linalg.norm(codes):
        return []
    label = labels.show(census.classes[[rows.constraints.code]])
    return [
        f"The monotone constraints are for the probability of class {label}, and the rows show "
        "the opposite trend. If you meant the other class, reverse the signs."
    ]


def take_limits(limits: Limits, places: np.ndarray) -> Limits:
    return Limits(*(own[places] for own in limits)) if len(limits.signs) else limits


def usable(limits: Limits, count: int) -> np.ndarray:
    """Whether each of these `count` things is in some group."""
    return (
        np.count_nonzero(limits.groups, axis=1) > 0 if len(limits.signs) else np.ones(count, bool)
    )


def joint_limits(limits: Limits, places: np.ndarray, slopes: np.ndarray) -> Limits:
    """Of sums of columns, or products of ramps, with a row of `places` and `slopes` for each.

    The place -1 is none. One whose parts ask for both signs is put in no group.
    """
    if not len(limits.signs):
        return limits
    each = np.append(limits.signs, 0)[places] * np.sign(slopes)
    rises, falls = (each > 0).any(axis=1), (each < 0).any(axis=1)
    groups = np.pad(limits.groups, ((0, 1), (0, 0)), constant_values=-1)[places]
    groups = np.bitwise_and.reduce(groups, axis=1) * ~(rises & falls)[:, None]
    return Limits(rises.astype(np.int32) - falls, groups)


def solve_with_signs(gram: np.ndarray, pulls: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """The x that minimises xᵀ gram x / 2 - pullsᵀ x, where no entry goes against its sign.

    It reads the upper triangle of `gram`. `pulls` may have a column for each of several problems.
    """
    if not signs.any():
        return cho_solve(cho_factor(gram), pulls)
    with no_fork:
        from scipy.optimize import lsq_linear

    root, bounds = cholesky(gram), np.where([signs > 0, signs < 0], 0, [[-np.inf], [np.inf]])
    targets = solve_triangular(root, pulls.reshape(len(gram), -1), trans="T")
    each = [lsq_linear(root, own, bounds, "bvls").x.clip(*bounds) for own in targets.T]
    return np.transpose(each).reshape(pulls.shape)

"""A regressor's errors on given rows, as sums that add up; its measures; and their 95% intervals.

Every measure is a function of the weighted means of v = (1, e, |e|, e², t, t²), for a row's error e
and target t. Its interval follows from their covariance, by the delta method.
"""

from itertools import combinations_with_replacement
from typing import NamedTuple, Self

import numpy as np
from scipy.special import stdtrit

from fastelm._rows.targets import Units

MEASURES = "r2", "rmse", "mae", "bias"
_N_TERMS = 6
_ONE, _ERROR, _SIZE, _SQUARE, _TARGET, _TARGET_SQUARE = range(_N_TERMS)  # positions in v
SUMS_A_TARGET = _N_TERMS + _N_TERMS**2  # the numbers that `ErrorSums` keeps, in each segment
_LEAST_VARIANCE = 1e-13  # of the targets' mean square: any less is the rounding of a constant


class ErrorSums(NamedTuple):
    """In standardised units. The first axis is the segments, and the second the targets."""

    n_rows: np.ndarray
    sums: np.ndarray  # Σ weight v
    products: np.ndarray  # Σ weight² v vᵀ

    @classmethod
    def none(cls, n_segments: int, n_targets: int) -> Self:
        shape = n_segments, n_targets, _N_TERMS
        return cls(np.zeros(n_segments, np.int64), np.zeros(shape), np.zeros((*shape, _N_TERMS)))

    def add(
        self, scores: np.ndarray, targets: np.ndarray, weight: np.ndarray, segments: np.ndarray
    ) -> None:
        if not len(weight):
            return
        order = segments.argsort(kind="stable")
        present, starts, counts = np.unique(segments[order], return_index=True, return_counts=True)
        self.n_rows[present] += counts
        w, t = weight[order, None], targets[order]
        with np.errstate(over="ignore", invalid="ignore"):  # an absurd error's interval is NaN
            e = scores[order] - t
            terms = [w * np.ones_like(t), w * e, w * np.abs(e), w * e**2, w * t, w * t**2]
            for i, term in enumerate(terms):
                self.sums[present, :, i] += np.add.reduceat(term, starts)
            for i, j in combinations_with_replacement(range(_N_TERMS), 2):
                self.products[present, :, i, j] += np.add.reduceat(terms[i] * terms[j], starts)
                self.products[present, :, j, i] = self.products[present, :, i, j]

    def plus(self, other: "ErrorSums") -> "ErrorSums":
        return ErrorSums(*map(np.add, self, other))

    def pooled(self, groups: np.ndarray | None = None) -> "ErrorSums":
        """All the segments as one, or those of each group."""
        if groups is None:
            return ErrorSums(*(own.sum(axis=0, keepdims=True) for own in self))
        each = [groups == group for group in range(groups.max() + 1)]
        return ErrorSums(*(np.array([own[at].sum(axis=0) for at in each]) for own in self))


def mean_of_known(values: np.ndarray, axis: int) -> np.ndarray:
    """Over the targets, of which a constant one has no R²."""
    return np.ma.masked_array(values, np.isnan(values)).mean(axis=axis).filled(np.nan)


def measure_errors(errors: ErrorSums, units: Units, n_repeats: int = 1) -> np.ndarray:
    """(segments, targets, `MEASURES`, 3): a value and its interval's ends, or NaN if undefined.

    Repeats of the same rows add no certainty.
    """
    with np.errstate(all="ignore"):
        weight = errors.sums[..., :1]
        means, products = errors.sums / weight, errors.products / weight[..., None] ** 2
        _, bias, mae, mse, centre, square = np.moveaxis(means, -1, 0)
        n_rows = 1 / (products[..., _ONE, _ONE] * n_repeats)  # the effective number
        freedom = np.where(n_rows > 1.5, n_rows - 1, np.nan)

        def reach(slopes: dict[int, np.ndarray | float]) -> np.ndarray:
            """(..., 3): 0 and the way to each end, for a measure with these derivatives."""
            gradient = np.zeros_like(means)
            for term, slope in slopes.items():
                gradient[..., term] = slope
            gradient[..., _ONE] = -(gradient * means).sum(axis=-1)  # which centres the terms
            spread = np.einsum("...i,...ij,...j", gradient, products, gradient).clip(0)
            distance = stdtrit(freedom, 0.975) * np.sqrt(spread * n_repeats * n_rows / freedom)
            return np.stack([np.zeros_like(distance), -distance, distance], axis=-1)

        def by_ratio(value: np.ndarray, term: int, others: dict) -> np.ndarray:
            """A mean of sizes is skewed, so its interval is made for its logarithm."""
            slope = np.where(value > 0, 1 / means[..., term], 0)
            return value[..., None] * np.exp(reach({term: slope, **others}))

        variance = square - centre**2
        variance[variance <= _LEAST_VARIANCE * square] = np.nan
        of_variance = {_TARGET: 2 * centre / variance, _TARGET_SQUARE: -1 / variance}
        r2 = 1 - by_ratio(mse / variance, _SQUARE, of_variance)[..., [0, 2, 1]]
        sizes = np.sqrt(by_ratio(mse, _SQUARE, {})), by_ratio(mae, _SIZE, {})
        in_units = (
            own * units.scale[:, None] for own in (*sizes, bias[..., None] + reach({_ERROR: 1}))
        )
        return np.stack([r2, *in_units], axis=-2)

"""A regressor's errors on given rows, as sums that add up; its measures; and their 95% intervals.

Every measure is a function of the weighted means of v = (1, e, |e|, e², t, t², d, d₀, b). A row has
the error e and the target t, the deviance d from its prediction and d₀ from the training mean, and
b = 1 if t is not above its prediction. Intervals follow from v's covariance, by the delta method.
"""

from dataclasses import replace
from functools import partial, reduce
from itertools import combinations_with_replacement
from operator import attrgetter
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import stdtrit

from fastelm._fitted.fitted import AnyFitted
from fastelm._fitted.heads import TargetHead
from fastelm._fitted.losses import IDENTITY, Loss
from fastelm._rows.partitions import UNLABELLED, Partitions, RowInfo
from fastelm._rows.targets import Targets, Units
from .measures import Measures
from .results import RegressionAssessment
from .stability import ScoreBins

ERROR_MEASURES = "r2", "rmse", "mae", "bias", "deviance", "deviance_explained", "share_below"
_N_TERMS = 9
# Positions in v.
_ONE, _ERROR, _SIZE, _SQUARE, _TARGET, _TARGET_SQUARE, _DEVIANCE, _NULL, _BELOW = range(_N_TERMS)
SUMS_A_TARGET = _N_TERMS + _N_TERMS**2  # the numbers that `ErrorSums` keeps, in each segment
_ROUNDING_NOISE = 1e-6  # of the scores' variance: enough to blur what float32 changes
_LEAST_VARIANCE = 1e-13  # of the targets' mean square: any less is the rounding of a constant
# Rows are counted in fine bins of the arcsinh of their scores, from which the deciles are made.
_FINE_BINS, _BINS_A_UNIT, _DECILES = 1 << 15, 1 << 12, 10


class Yardstick(NamedTuple):
    """How errors are measured. The units only keep the sums within range."""

    targets: Targets
    units: Units
    loss: Loss

    @classmethod
    def of(cls, head: TargetHead) -> Self:
        if head.loss.link is IDENTITY:
            return cls(head.targets, head.units, head.loss)
        return cls(head.targets, Units(mean := np.exp(head.units.centre), mean), head.loss)

    def deviance(self, targets: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """Of standardised values, in units of `loss.unit(units.scale)`."""
        origin = 0 if self.loss.link is IDENTITY else self.units.centre / self.units.scale
        return self.loss.deviance(targets + origin, predicted + origin)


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
        self,
        by: Yardstick,
        predicted: np.ndarray,
        y: np.ndarray,
        weight: np.ndarray,
        segments: np.ndarray,
    ) -> None:
        if not len(weight):
            return
        order = segments.argsort(kind="stable")
        present, starts, counts = np.unique(segments[order], return_index=True, return_counts=True)
        self.n_rows[present] += counts
        p, t = (by.units.standardise(own[order]) for own in (predicted, y))
        with np.errstate(over="ignore", invalid="ignore"):  # an absurd error's interval is NaN
            e, deviances = p - t, (by.deviance(t, p), by.deviance(t, 0 * t))
            terms = [np.ones_like(t), e, np.abs(e), e**2, t, t**2, *deviances, t <= p]
            terms = [weight[order, None] * own for own in terms]
            for i, term in enumerate(terms):
                self.sums[present, :, i] += np.add.reduceat(term, starts)
            for i, j in combinations_with_replacement(range(_N_TERMS), 2):
                self.products[present, :, i, j] += np.add.reduceat(terms[i] * terms[j], starts)
                self.products[present, :, j, i] = self.products[present, :, i, j]

    def pooled(self, groups: np.ndarray | None = None) -> "ErrorSums":
        """All the segments as one, or those of each group."""
        if groups is None:
            return ErrorSums(*(own.sum(axis=0, keepdims=True) for own in self))
        each = [groups == group for group in range(groups.max() + 1)]
        return ErrorSums(*(np.array([own[at].sum(axis=0) for at in each]) for own in self))


def mean_of_known(values: np.ndarray, axis: int) -> np.ndarray:
    """Over the targets, of which a constant one has no R²."""
    return np.ma.masked_array(values, np.isnan(values)).mean(axis=axis).filled(np.nan)


def measure_errors(errors: ErrorSums, by: Yardstick, n_repeats: int = 1) -> np.ndarray:
    """(segments, targets, measures, 3): a value and its interval's ends, or NaN if undefined.

    Repeats of the same rows add no certainty.
    """
    with np.errstate(all="ignore"):
        weight = errors.sums[..., :1]
        means, products = errors.sums / weight, errors.products / weight[..., None] ** 2
        _, bias, mae, mse, centre, square, deviance, null, below = np.moveaxis(means, -1, 0)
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
            own * by.units.scale[:, None] for own in (*sizes, bias[..., None] + reach({_ERROR: 1}))
        )
        # The deviance from these rows' own mean is d₀, less that of their mean from the training's.
        of_mean, step = by.deviance(centre, 0 * centre), 1e-6
        null = np.where(by.loss.is_quantile | np.isnan(variance), np.nan, null - of_mean)
        slope = (by.deviance(centre + step, 0 * centre) - of_mean) / step
        explained = 1 - by_ratio(
            deviance / null, _DEVIANCE, {_NULL: -1 / null, _TARGET: slope / null}
        )
        of_loss = (
            by_ratio(deviance, _DEVIANCE, {}) * by.loss.unit(by.units.scale)[:, None],
            explained[..., [0, 2, 1]],
            (below[..., None] + reach({_BELOW: 1})).clip(0, 1),
        )
        return np.stack([r2, *in_units, *of_loss], axis=-2)


def summarise_errors(
    errors: ErrorSums, by: Yardstick, keys: list[Any] | None, n_repeats: int = 1
) -> RegressionAssessment:
    """`keys` names the segments of `errors`, if they are wanted."""

    def each_segment(sums: ErrorSums) -> list[RegressionAssessment]:
        measured = zip(sums.n_rows.tolist(), measure_errors(sums, by, n_repeats), strict=True)
        return [_of_targets(n_rows, by, own) for n_rows, own in measured]

    (result,) = each_segment(errors.pooled())
    if keys is None:
        return result
    segments = zip(keys, each_segment(errors), strict=True)
    return replace(result, segments={key: own for key, own in segments if own.n_rows})


def _of_targets(n_rows: int, by: Yardstick, measured: np.ndarray) -> RegressionAssessment:
    """The targets' errors are taken to go together, which can only widen an interval."""

    def of_one(own: np.ndarray) -> RegressionAssessment:
        values, *ends = own.T.tolist()
        intervals = dict(zip(ERROR_MEASURES, zip(*ends, strict=True), strict=True))
        return RegressionAssessment(
            n_rows,
            **dict(zip(ERROR_MEASURES, values, strict=True)),
            loss=str(by.loss),
            intervals=intervals,
        )

    each = dict(zip(by.targets.keys, map(of_one, measured), strict=True))
    return replace(of_one(mean_of_known(measured, 0)), targets=each if len(each) > 1 else None)


def _deciles(fine: np.ndarray) -> dict[str, np.ndarray]:
    """From the fine bins' sums: of rows, weights, and weighted predictions and targets."""
    fine = fine[:, fine[0] > 0]
    middles = (fine[1].cumsum() - fine[1] / 2) / fine[1].sum()
    firsts = np.unique((_DECILES * middles).astype(int).clip(0, _DECILES - 1), return_index=True)[1]
    rows, weight, predicted, actual = np.add.reduceat(fine, firsts, axis=1)
    return dict(
        rows=rows.astype(int), weight=weight, predicted=predicted / weight, actual=actual / weight
    )


class TargetMeasures(Measures):
    """The errors, if the rows have targets, and the bins of the predictions."""

    def __init__(self, head: TargetHead, bins: Any = None, n_segments: int = 1) -> None:
        self.head, self.n_cells = head, SUMS_A_TARGET * head.targets.width
        self.by, self.read_y = Yardstick.of(head), partial(head.loss.read, head.targets)
        each = head.usual_scores.transpose(2, 0, 1)
        self._bins: list[list[ScoreBins]] = bins or [
            _references(own, head.averaged_away) for own in each
        ]
        self.errors = ErrorSums.none(n_segments, head.targets.width)
        self.counts: Any = 0  # then (targets, the two references, bins)
        self.fine: Any = 0  # then as `_deciles` takes them, if a table of means makes sense

    def in_own_terms(self, data: Partitions, y: Any) -> Partitions:
        units = None if y is UNLABELLED else self.by.units
        return data.annotate("units", lambda _: units)

    def blank(self, n_segments: int) -> Self:
        return type(self)(self.head, self._bins, n_segments)

    def add(
        self, scores: np.ndarray, info: RowInfo, rows: np.ndarray, segments: np.ndarray
    ) -> None:
        if info.units is not None:
            predicted, y, weight = self.head.values(scores), info.y[rows], info.weights(rows)
            self.errors.add(self.by, predicted, y, weight, segments)
            if self.head.targets.width == 1 and not self.head.loss.is_quantile:
                bins = np.arcsinh(scores[:, 0]) * _BINS_A_UNIT + _FINE_BINS / 2
                bins = bins.clip(0, _FINE_BINS - 1).astype(int)
                sums = None, weight, weight * predicted[:, 0], weight * y[:, 0]
                self.fine += np.array([np.bincount(bins, own, _FINE_BINS) for own in sums])
        ones, each = np.ones(len(rows)), zip(self._bins, scores.T, strict=True)
        self.counts += np.array([[own.count(new, ones) for own in pair] for pair, new in each])

    def total(self) -> tuple[ErrorSums, np.ndarray, np.ndarray]:
        return self.errors, self.counts, self.fine

    def of_totals(self, *totals: tuple[ErrorSums, np.ndarray, np.ndarray]) -> Self:
        measures, (errors, counts, fine) = self.blank(0), zip(*totals, strict=True)
        measures.errors = ErrorSums(*(reduce(np.add, own) for own in zip(*errors, strict=True)))
        measures.counts, measures.fine = reduce(np.add, counts), reduce(np.add, fine)
        return measures

    def assessment(
        self, segments: list[Any] | None, is_weighted: bool, y: Any = None
    ) -> RegressionAssessment:
        result = summarise_errors(self.errors, self.by, segments)
        return replace(result, deciles=_deciles(self.fine)) if np.ndim(self.fine) else result

    def score_drift(self, fitted: AnyFitted) -> dict[str, Any]:
        """Of the target whose predictions have moved furthest."""
        order, pairs = attrgetter("has_moved", "psi"), zip(self._bins, self.counts, strict=True)
        each = (min(map(ScoreBins.stability, *pair), key=order) for pair in pairs)
        psi, has_moved = max(each, key=order)
        no_alerts = dict(flag_rate=np.nan, expected_flag_rate=np.nan, alerts_drifted=False)
        return dict(score_psi=psi, scores_drifted=has_moved, **no_alerts)


def _references(usual: np.ndarray, averaged_away: float) -> list[ScoreBins]:
    """Bins of the training rows' out-of-fold scores, and of their final ones.

    New predictions have moved only if they are like neither. A close fit's final scores are more
    spread than new ones, and out of fold, equal rows get one value for each fold.
    """
    pairs = zip(usual, (averaged_away, _ROUNDING_NOISE), strict=True)
    return [
        ScoreBins(own, len(own), share * own.var(), is_out_of_fold=True) for own, share in pairs
    ]

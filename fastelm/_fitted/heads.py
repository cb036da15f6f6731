"""Heads: from an ensemble's scores to classes and probabilities, or to the units of a target."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from fastelm._base.errors import ParameterError, named
from fastelm._base.forking import cached_property
from fastelm._rows.targets import Targets, Units
from .losses import Loss
from .money import Money, break_even
from .outputs import winners
from .spread import Spread

FURTHEST_LOGIT = 50.0  # sinh of this is past any score
# Arrays, since NumPy takes longer over a number. The odds are a logarithm, short of overflowing.
_ONE, _LONGEST_ODDS = np.array(1.0), np.array(700.0)


class HeldOut(NamedTuple):
    """Out-of-fold scores, or those of recent rows. Thresholds and calibration rest on them."""

    scores: np.ndarray  # (rows, outputs)
    codes: np.ndarray
    weight: np.ndarray  # each class's rows add up to its share of the training weight

    @property
    def prevalence(self) -> np.ndarray:
        return np.bincount(self.codes, self.weight)


class Unlabelled(NamedTuple):
    """Recent rows' scores, which can place a flag rate."""

    scores: np.ndarray
    weight: np.ndarray  # adds up to 1
    n_rows: int


class Goal(NamedTuple):
    """What an operating point was asked to meet."""

    name: str  # a rate, "costs" or "miss_cost"
    wanted: Any  # its value, the cost matrix, or `Money`
    code: int  # the class to flag
    confidence: float | None = None  # the chance with which a rate is to hold on new rows


class Calibration(NamedTuple):
    """Slopes apply to `logits`. The decision's probabilities have no intercepts: theirs must
    change hands exactly where the decision does. The observed ones are free to move."""

    decision_slope: float
    observed_slope: float
    observed_intercepts: np.ndarray
    is_linear: bool = False  # as `logits` describes it

    def score_at(self, log_odds: Any) -> np.ndarray:
        """Of two classes: the score at which the second has these observed log odds."""
        logit = (log_odds - np.diff(self.observed_intercepts)) / self.observed_slope
        logit = np.clip(logit, -FURTHEST_LOGIT, FURTHEST_LOGIT)
        return logit if self.is_linear else np.sinh(logit)


@dataclass(frozen=True, eq=False)
class ClassHead:
    """Each method takes the ensemble's scores, as (rows, outputs), or those of `Priced`."""

    classes: np.ndarray
    offsets: np.ndarray  # subtracted from the scores; for two classes, the threshold
    calibration: Calibration
    held_out: HeldOut
    costs: np.ndarray | None = None  # costs[true, predicted]; replaces the offsets for 3+ classes
    # An out-of-fold score may come from one member, and a new row's from the mean of several. This
    # is the share of the first's variance that the second lacks. None: a model from format
    # version 1, whose tied rows also have a different score in each fold.
    averaged_away: float | None = None
    goal: Goal | None = None
    recent_counts: np.ndarray | None = None  # of each class, if `held_out` is of recent rows
    # The default class to flag, unless it is the rarest in `held_out`: recent rows mustn't change
    # it, and a label's is 1.
    positive: int | None = None
    unlabelled: Unlabelled | None = None
    is_stale: bool = False  # an update has moved the scores since `held_out` was taken
    # How far new rows' scores may lie from `held_out`'s, in standard deviations, if those were
    # rescaled from other models'.
    doubt: float = 0.0
    # Of each row of `held_out`, if the splits went forward in time; -1 for a row in none.
    periods: np.ndarray | None = None
    clustering: np.ndarray | None = None  # as `measure_clustering` gives it, if rows had groups

    output_scale = 1.0  # a network's outputs times this, plus `intercept`, are the margins

    @property
    def intercept(self) -> np.ndarray:
        return -self.offsets

    @property
    def resting_scores(self) -> tuple[np.ndarray, np.ndarray]:
        """The scores that placed the threshold, and their weights."""
        rows = self.unlabelled if self.unlabelled and self.rests_on_unlabelled else self.held_out
        return rows.scores, rows.weight

    @property
    def rests_on_unlabelled(self) -> bool:
        return bool(self.unlabelled and self.goal and self.goal.name == "flag_rate")

    @property
    def money(self) -> Money | None:
        return self.goal.wanted if self.goal and self.goal.name == "miss_cost" else None

    @property
    def cost_columns(self) -> list[str]:
        """If there are any, each row has its own threshold in place of `offsets`."""
        return self.money.columns if self.money else []

    def thresholds(self, costs: np.ndarray) -> np.ndarray:
        """Of the rows of `Money.read`, as (rows, 1)."""
        assert self.goal is not None
        return self.calibration.score_at(break_even(costs) * (1 if self.goal.code else -1))[:, None]

    def in_score_order(self) -> Self:
        """In the order of the rows, a model file would tell each row's class."""
        held_out, recent = self.held_out, self.unlabelled
        order = np.lexsort((held_out.codes, held_out.scores[:, 0]))
        if recent:
            own = recent.scores[:, 0].argsort(kind="stable")
            recent = Unlabelled(recent.scores[own], recent.weight[own], recent.n_rows)
        return replace(
            self,
            held_out=HeldOut(*(values[order] for values in held_out)),
            periods=None if self.periods is None else self.periods[order],
            unlabelled=recent,
        )

    def margins(self, scores: np.ndarray) -> np.ndarray:
        if scores.shape[1] > len(self.offsets):
            return scores[:, :1] - self.thresholds(scores[:, 1:])
        if self.costs is None:
            return scores - self.offsets
        return -np.log(self.observed_probabilities(scores) @ self.costs + np.finfo(float).tiny)

    def predictions(self, scores: np.ndarray) -> np.ndarray:
        return self.classes.take(winners(self.margins(scores)))

    def flat_margins(self, scores: np.ndarray) -> np.ndarray:
        margins = self.margins(scores)
        return margins[:, 0] if margins.shape[1] == 1 else margins

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        margins, (slope, *_, is_linear) = self.margins(scores), self.calibration
        result = _softmax(slope * logits(margins, is_linear) if self.costs is None else margins.T)
        # Rounding can tie probabilities whose margins differ; the argmax must be the prediction.
        predicted = winners(margins)
        tied = np.flatnonzero(result.argmax(axis=1) != predicted)
        result[tied, predicted[tied]] = np.nextafter(result[tied].max(axis=1), 1)
        return result

    def observed_probabilities(self, scores: np.ndarray) -> np.ndarray:
        if len(self.classes) > 2:
            return _softmax(self._observed_logits(scores))
        # The same, in a third of the calls of NumPy, which are most of one row's time.
        logit = scores[:, :1] if self.calibration.is_linear else np.arcsinh(scores[:, :1])
        slopes, intercepts = self._odds_against
        return np.reciprocal(np.exp(np.minimum(logit * slopes + intercepts, _LONGEST_ODDS)) + _ONE)

    @cached_property
    def _odds_against(self) -> tuple[np.ndarray, np.ndarray]:
        """The slope and the intercept of the log odds against each of two classes."""
        _, slope, intercepts, _ = self.calibration
        return np.array([[slope, -slope]]), (intercepts[::-1] - intercepts)[None]

    def log_odds(self, scores: np.ndarray) -> np.ndarray:
        """Each class's against all the others, as (rows, outputs). A single output is class 1's."""
        each = self._observed_logits(scores)
        if len(each) == 2:
            return np.diff(each, axis=0).T
        # Running sums from both ends, since taking a likely class from the total would leave 0.
        padded = np.pad(each, ((1, 1), (0, 0)), constant_values=-np.inf)
        before, after = (np.logaddexp.accumulate(own)[:-2] for own in (padded, padded[::-1]))
        return (each - np.logaddexp(before, after[::-1])).T

    def _observed_logits(self, scores: np.ndarray) -> np.ndarray:
        _, slope, intercepts, is_linear = self.calibration
        return slope * logits(scores[:, : len(self.offsets)], is_linear) + intercepts[:, None]


def logits(scores: np.ndarray, is_linear: bool, offsets: np.ndarray | float = 0.0) -> np.ndarray:
    """(classes, rows). Least squares can give a stray row any output; arcsinh reins those in.

    It would make all columns interact in the log odds, so a model that mustn't `is_linear`.
    """
    squashed = np.subtract(scores, offsets, order="F").T
    if not is_linear:
        np.arcsinh(squashed, out=squashed)  # in place, as many classes' scores are large
    return np.vstack([np.zeros_like(squashed), squashed]) if len(squashed) == 1 else squashed


def _softmax(values: np.ndarray) -> np.ndarray:
    """From (classes, rows) to (rows, classes)."""
    powers = np.exp(values - values.max(axis=0))
    return (powers / powers.sum(axis=0)).T


@dataclass(frozen=True, eq=False)
class TargetHead:
    targets: Targets
    units: Units
    # (2, rows, targets): some training rows' out-of-fold scores, and then the model's own, sorted.
    usual_scores: np.ndarray
    averaged_away: float  # as `ClassHead` describes it
    # For each target: 1 if it was never negative, -1 if never positive, and otherwise 0.
    signs: np.ndarray
    loss: Loss
    spread: Spread | None  # None: a model from format version 2
    has_exposure: bool  # whether it was fitted with one, and so predicts a rate
    # Of each target's predictions, under the log link. A stray input would else be exponentiated.
    ceiling: np.ndarray | None = None

    @property
    def output_scale(self) -> np.ndarray:
        return self.units.scale

    @property
    def intercept(self) -> np.ndarray:
        return self.units.centre

    @property
    def bounds(self) -> np.ndarray:
        """Each target's lowest prediction, and then each one's highest."""
        return np.where([self.signs > 0, self.signs < 0], 0, [[-np.inf], [np.inf]])

    def having_seen(self, extremes: np.ndarray) -> Self:
        """After further rows with this `target_range`, which may cross 0."""
        return replace(self, signs=self.signs * (self.signs * extremes >= 0).all(axis=0))

    def values(self, scores: np.ndarray) -> np.ndarray:
        """The predictions, as (rows, targets)."""
        values = self.loss.link.inverse(self.units.restore(scores))
        values = values if self.ceiling is None else np.minimum(values, self.ceiling)
        return values.clip(*self.bounds) if self.signs.any() else values

    def predictions(self, scores: np.ndarray, exposure: np.ndarray | None = None) -> np.ndarray:
        """With as many dimensions as y had."""
        values = (
            self.values(scores) if exposure is None else self.values(scores) * exposure[:, None]
        )
        return values[:, 0] if self.targets.is_flat else values

    def check_exposure(self, exposure: Any) -> None:
        """Totals and rates would otherwise be mixed up in silence."""
        if self.has_exposure and exposure is None:
            problem = "so it predicts a rate, which can't be compared with totals. Pass it."
            raise ParameterError(f"The model was fitted with {named('exposure')}, {problem}")
        if exposure is not None and not self.has_exposure:
            raise ParameterError(
                f"The model was fitted without {named('exposure')}, so it takes none."
            )

    def checked_spread(self) -> Spread:
        if self.spread is None:
            raise ValueError("This model is from a release that had no intervals. Fit it again.")
        return self.spread

    @property
    def ends_at_zero(self) -> np.ndarray:
        """(2, targets): whether an interval's end becomes 0, if within half a spread of that.

        An end just beside 0 would leave out all the rows that are exactly 0.
        """
        return np.array([self.signs > 0, self.signs < 0]) & self.checked_spread().has_zeros

    def intervals(
        self, reach: np.ndarray, outputs: np.ndarray, exposure: np.ndarray | None = None
    ) -> np.ndarray:
        """From `Spread.reach` and the outputs of `WithSpread`. The ends are the last axis."""
        (scores, logs), size = np.hsplit(outputs, 2), 1 if exposure is None else exposure[:, None]
        # The root is as for a sum of independent parts.
        spreads = np.exp(logs + self.loss.spread_slope * scores) * np.sqrt(size)
        ends = (self.values(scores) * size + reach[:, None] * spreads).clip(*self.bounds)
        is_zero = self.ends_at_zero[:, None] & (abs(ends) < spreads / 2)
        ends = np.moveaxis(np.where(is_zero, 0, ends), 0, -1)
        return ends[:, 0] if self.targets.is_flat else ends

"""Heads: from an ensemble's scores to classes and probabilities, or to the units of a target."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from fastelm._rows.targets import Targets, Units
from .outputs import winners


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

    name: str  # a rate, or "costs"
    wanted: Any  # its value, or the cost matrix
    code: int  # the class to flag


class Calibration(NamedTuple):
    """Slopes apply to `logits`. The decision's probabilities have no intercepts: theirs must
    change hands exactly where the decision does. The observed ones are free to move."""

    decision_slope: float
    observed_slope: float
    observed_intercepts: np.ndarray


@dataclass(frozen=True, eq=False)
class ClassHead:
    """Each method takes the ensemble's scores, as (rows, outputs)."""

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
        if self.costs is None:
            return scores - self.offsets
        return -np.log(self.observed_probabilities(scores) @ self.costs + np.finfo(float).tiny)

    def predictions(self, scores: np.ndarray) -> np.ndarray:
        return self.classes.take(winners(self.margins(scores)))

    def flat_margins(self, scores: np.ndarray) -> np.ndarray:
        margins = self.margins(scores)
        return margins[:, 0] if margins.shape[1] == 1 else margins

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        margins, slope = self.margins(scores), self.calibration.decision_slope
        result = _softmax(slope * logits(margins) if self.costs is None else margins.T)
        # Rounding can tie probabilities whose margins differ; the argmax must be the prediction.
        predicted = winners(margins)
        tied = np.flatnonzero(result.argmax(axis=1) != predicted)
        result[tied, predicted[tied]] = np.nextafter(result[tied].max(axis=1), 1)
        return result

    def observed_probabilities(self, scores: np.ndarray) -> np.ndarray:
        _, slope, intercepts = self.calibration
        return _softmax(slope * logits(scores) + intercepts[:, None])


def logits(scores: np.ndarray, offsets: np.ndarray | float = 0.0) -> np.ndarray:
    """(classes, rows). Least squares can give a stray row any output; arcsinh reins those in."""
    squashed = np.subtract(scores, offsets, order="F").T
    np.arcsinh(squashed, out=squashed)  # in place, as many classes' scores are large
    return np.vstack([np.zeros_like(squashed), squashed]) if len(squashed) == 1 else squashed


def _softmax(values: np.ndarray) -> np.ndarray:
    """From (classes, rows) to (rows, classes)."""
    powers = np.exp(values - values.max(axis=0))
    return (powers / powers.sum(axis=0)).T


class Link:
    """Joins a score to what it predicts, which is `inverse(units.restore(score))`.

    This one is the identity. Under any, a score of 0 predicts the mean of y.
    """

    name = "identity"
    onnx_inverse: str | None = None  # the operator

    def inverse(self, values: np.ndarray) -> np.ndarray:
        return values

    def units(self, of_y: Units) -> Units:
        return of_y

    def responses(self, targets: np.ndarray, of_y: Units) -> np.ndarray:
        """What `inverse(score)` predicts, from the standardised targets."""
        return targets


class _LogLink(Link):
    name, onnx_inverse = "log", "Exp"

    def inverse(self, values: np.ndarray) -> np.ndarray:
        return np.exp(values)

    def units(self, of_y: Units) -> Units:
        return Units(np.log(of_y.centre), np.ones_like(of_y.scale))

    def responses(self, targets: np.ndarray, of_y: Units) -> np.ndarray:
        return of_y.restore(targets) / of_y.centre


IDENTITY, LOG = Link(), _LogLink()
LINKS = {link.name: link for link in (IDENTITY, LOG)}


@dataclass(frozen=True, eq=False)
class TargetHead:
    targets: Targets
    units: Units
    # (2, rows, targets): some training rows' out-of-fold scores, and then the model's own, sorted.
    usual_scores: np.ndarray
    averaged_away: float  # as `ClassHead` describes it
    # For each target: 1 if it was never negative, -1 if never positive, and otherwise 0.
    signs: np.ndarray
    link: Link = IDENTITY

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
        values = self.link.inverse(self.units.restore(scores))
        return values.clip(*self.bounds) if self.signs.any() else values

    def predictions(self, scores: np.ndarray) -> np.ndarray:
        """With as many dimensions as y had."""
        values = self.values(scores)
        return values[:, 0] if self.targets.is_flat else values

"""Objectives: what y holds, the loss that is lowered, and what the scores then mean.

Learners ask an objective, and at most choose their settings by its `has_classes`. To add a loss for
numbers, subclass `Regression`. Unless it says otherwise, a method takes scores as (outputs, rows).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from fastelm._base import labels
from fastelm._base.errors import ParameterError, named
from fastelm._base.pool import Pool
from fastelm._columns.target_encoding import are_whole
from fastelm._data.spelling import check_spelt_like
from fastelm._fitted.heads import ClassHead, TargetHead
from fastelm._fitted.losses import LOG, Link, Loss
from fastelm._fitted.metrics import geometric_mean
from fastelm._fitted.outputs import signs
from fastelm._fitted.predictor import Predictor
from fastelm._fitted.spread import Spread
from fastelm._rows.census import (
    Census,
    count_labels,
    count_rows,
    encode_classes,
    find_classes,
    measure_units,
    stratify_labels,
    take_census,
    target_range,
)
from fastelm._rows.partitions import Partitions, read_classes
from fastelm._rows.sample import resample
from fastelm._rows.targets import Targets, Units
from fastelm._solve.problem import Subsets
from fastelm.kernels.confusion import count_hits
from fastelm.kernels.gradients import cross_entropy, pinball, squared_error, tweedie
from .calibration import calibrate, log_odds_slope
from .held_out import hold_out, refine
from .rows import FitResult, TrainingRows
from .spread import MOST_ROWS, fit_spread
from .stacking import OutOfFold, StackSettings, stack_by_least_squares, stack_by_log_loss
from .threshold import MOST_CELLS, SmoothedGmean, best_offsets

# From out-of-fold outputs, as (scored rows, candidates, outputs), to each candidate's score on each
# fold, as (splits, candidates), and to its score over them all. The best is 1.
Scorer = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

_LEAST_CLASS_GAIN = 2e-4  # of the loss of constant scores
_LEAST_TARGET_GAIN = 1e-3  # of the loss that is left: a target may have almost no noise
_USUAL_SCORES, _FEWEST_USUAL_ROWS = 2_048, 256  # with which `check` compares new predictions
_WORST_R2 = -1.0  # below this, chance alone seldom takes a model that has learnt nothing
_LEAST_LOSS = 1e-12  # of a constant target, in its own units
_LEAST_ZERO_SHARE = 0.01  # of the rows, for intervals to mind that a target can be exactly 0
_SLOPES = np.append(0, np.geomspace(1 / 128, 8, 31))  # that are tried for links
_STEEPEST = 3.0  # slope for a target: enough to undo a ridge, and not to magnify mere noise
_FURTHEST_TARGET = 1e12  # in standard deviations, of an update


class Objective(ABC):
    has_classes: ClassVar[bool]
    suits_least_squares: ClassVar[bool]  # flat networks can lower no other loss
    gradient_kernel: ClassVar[Any]  # as `kernels.gradients` describes it
    # The most that one stage or rule moves a score, whose unit is a log or a standard deviation.
    # A lone rare row or far target would otherwise get a huge step, and throw its neighbours off.
    max_step: ClassVar[float] = 1.0
    score_unit: ClassVar[float] = 1.0  # a boosted network's outputs are its scores times this

    # What y holds

    @abstractmethod
    def read_y(self, y: Any, n_rows: int | None, first_row: int) -> np.ndarray:
        """Check and convert y, or the part of it that a partition has."""

    @abstractmethod
    def count(self, data: Partitions) -> tuple[Partitions, Census]:
        """Give the rows their class codes, and any targets their units."""

    @abstractmethod
    def count_update(self, data: Partitions, head: Any) -> tuple[Partitions, Census, Any]:
        """As `count`, in the terms of a fitted model's head. Also returns the head's new form."""

    def cautions(self, data: Partitions) -> list[Warning]:
        """About y, before any fit."""
        return []

    # The loss

    @property
    def is_exponential(self) -> bool:
        """Whether a prediction is a score's exponential."""
        return False

    @property
    def gradient(self) -> tuple[int, float]:
        """The first two arguments of `differentiate`."""
        return self.gradient_kernel.address, 0.0

    def responses(self, targets: np.ndarray, census: Census) -> np.ndarray:
        """Standardised targets, (rows, targets), as the gradient kernel and `loss` read them."""
        return targets

    @abstractmethod
    def loss(self, scores: np.ndarray, codes: np.ndarray, responses: np.ndarray) -> np.ndarray:
        """Each row's loss."""

    @abstractmethod
    def least_gain(self, class_weights: np.ndarray, loss: float) -> float:
        """A fall in the weighted sum of losses, to `loss`, by less than this is no progress."""

    @abstractmethod
    def start(self, log_class_weights: np.ndarray) -> np.ndarray:
        """The best constant scores, where the classes have these total weights."""

    def level(self, scores: np.ndarray, responses: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """What to add to each output, given some rows' scores.

        Small steps and early stopping leave a model off its level, unless the loss is symmetric.
        """
        return np.zeros(len(scores))

    @abstractmethod
    def linear_targets(
        self, codes: np.ndarray, responses: np.ndarray, n_outputs: int
    ) -> np.ndarray:
        """What a least-squares line should follow, as (rows, outputs)."""

    @abstractmethod
    def fit_slope(
        self, lines: np.ndarray, codes: np.ndarray, wanted: np.ndarray, weight: np.ndarray
    ) -> np.ndarray:
        """The factors, (outputs, 1), that best turn such lines' held-out values into scores.

        `lines` and `wanted`, their `linear_targets`, are (rows, outputs).
        """

    # Choosing among networks

    @abstractmethod
    def scorer(self, rows: TrainingRows, subsets: Subsets) -> Scorer: ...

    @abstractmethod
    def stack(
        self, held_out: OutOfFold, prior: np.ndarray, is_linear: np.ndarray, settings: StackSettings
    ) -> np.ndarray:
        """Flat networks' shares. `prior` has those that their selection scores alone would give."""

    # What the scores mean

    @abstractmethod
    def head(
        self,
        result: FitResult,
        rows: TrainingRows,
        predictor: Predictor,
        is_plain: bool,
        pool: Pool,
    ) -> Any:
        """The step from the predictor's scores to answers. `Learner` describes `is_plain`."""

    @abstractmethod
    def warnings(self, result: FitResult) -> list[str]:
        """Why a fit can't be trusted."""


class Classification(Objective):
    """Boosting lowers the cross-entropy, and the G-mean chooses among networks."""

    has_classes = suits_least_squares = True
    gradient_kernel = cross_entropy
    score_unit = 0.1  # keeps log odds where calibration's arcsinh is nearly linear

    def read_y(self, y: Any, n_rows: int | None, first_row: int) -> np.ndarray:
        return read_classes(y, n_rows, first_row)

    def count(self, data: Partitions) -> tuple[Partitions, Census]:
        return take_census(data)

    def count_update(
        self, data: Partitions, head: ClassHead
    ) -> tuple[Partitions, Census, ClassHead]:
        check_spelt_like(found := find_classes(data), head.classes, "To add a class, fit again.")
        data, census = encode_classes(data, head.classes, found)
        stale = replace(head, is_stale=True, unlabelled=None)
        return data, census, stale if census.counts.any() else head

    def loss(self, scores: np.ndarray, codes: np.ndarray, responses: np.ndarray) -> np.ndarray:
        if len(scores) == 1:
            wrong = scores[0] * (1 - 2 * codes.astype(np.float32))
            return np.maximum(wrong, 0) + np.log1p(np.exp(-np.abs(wrong)))
        scores = scores - scores.max(axis=0)
        return np.log(np.exp(scores).sum(axis=0)) - scores[codes, np.arange(len(codes))]

    def least_gain(self, class_weights: np.ndarray, loss: float) -> float:
        return float(
            _LEAST_CLASS_GAIN * class_weights @ np.log(class_weights.sum() / class_weights)
        )

    def start(self, log_class_weights: np.ndarray) -> np.ndarray:
        logs = log_class_weights
        return logs[1:] - logs[0] if len(logs) == 2 else logs - logs.mean()

    def linear_targets(
        self, codes: np.ndarray, responses: np.ndarray, n_outputs: int
    ) -> np.ndarray:
        return signs(codes, n_outputs)

    def fit_slope(
        self, lines: np.ndarray, codes: np.ndarray, wanted: np.ndarray, weight: np.ndarray
    ) -> np.ndarray:
        return np.full((1, 1), log_odds_slope(lines, codes, weight))

    def scorer(self, rows: TrainingRows, subsets: Subsets) -> Scorer:
        """Each fold's G-mean, which is NaN if it lacks a class; and the smoothed G-mean."""
        codes, weight = rows.sample.codes[subsets.rows], rows.sample.weight[subsets.rows]
        smoothed, totals = SmoothedGmean(codes, weight), rows.splits.valid_weight
        totals = np.where(totals > 0, totals, np.nan)[:, None]

        def score(outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            hits = np.zeros((len(totals) + 1, outputs.shape[1], len(rows.support)))
            count_hits(outputs.reshape(len(outputs), -1), subsets.bounds, codes, weight, hits)
            by_output = outputs.transpose(1, 2, 0)
            if outputs.size <= MOST_CELLS:  # a copy keeps the inner loops long
                by_output = by_output.copy()
            folds = geometric_mean(np.minimum(hits[:-1] / totals, 1))
            return folds, smoothed.at_midpoints(by_output)

        return score

    def stack(
        self, held_out: OutOfFold, prior: np.ndarray, is_linear: np.ndarray, settings: StackSettings
    ) -> np.ndarray:
        return stack_by_log_loss(held_out, prior, is_linear, settings) if is_linear.any() else prior

    def head(
        self,
        result: FitResult,
        rows: TrainingRows,
        predictor: Predictor,
        is_plain: bool,
        pool: Pool,
    ) -> ClassHead:
        census = rows.census
        held_out, offsets = hold_out(result, census), np.zeros(result.ensemble.n_outputs)
        # A dict of class weights states the user's own trade-off, which a threshold would undo.
        if not is_plain and rows.class_factors is None:
            offsets = best_offsets(held_out, rows.support)
        n_observed = census.weights if are_whole(census.weights) else census.counts
        is_linear = bool(rows.constraints and rows.constraints.interaction)
        calibration = calibrate(held_out, offsets, rows.support, n_observed, is_linear)
        head = ClassHead(census.classes, offsets, calibration, held_out, None, result.averaged_away)
        return refine(head, predictor, result, rows, pool).in_score_order()

    def warnings(self, result: FitResult) -> list[str]:
        if not (lacking := result.rows.splits.valid_weight == 0).any():
            return []
        return [
            f"{lacking.any(axis=1).sum()} of {len(lacking)} folds have no validation rows of class "
            f"{labels.show(result.rows.census.classes[lacking.any(axis=0)])}, so the selection "
            "scores, threshold and probabilities rest on few rows and can't be trusted far."
        ]


@dataclass(frozen=True)
class MultiLabel(Classification):
    """A 0/1 matrix. Each label is a classification of its own, which `train_model` runs."""

    labels: Targets
    dtype: np.dtype  # of each label's classes, 0 and 1

    @property
    def classes(self) -> np.ndarray:
        return np.arange(2).astype(self.dtype)

    def read_y(self, y: Any, n_rows: int | None, first_row: int) -> np.ndarray:
        return self.labels.read_labels(y, n_rows, first_row)

    def count(self, data: Partitions) -> tuple[Partitions, Census]:
        return stratify_labels(data, count_labels(data, self.labels))

    def cautions(self, data: Partitions) -> list[Warning]:
        if not all(data.survey(lambda info: bool((info.y.sum(axis=1) == 1).all()))):
            return []
        message = (
            "Every row of y has exactly one label, yet each is learnt apart, so a row may get none "
            "or several. If they are classes, pass y.argmax(axis=1)."
        )
        return [UserWarning(message)]


@dataclass(frozen=True)
class Regression(Objective):
    """A y of numbers. A subclass gives `gradient_kernel`, which is to lower `measure`.

    The rows are all of one class, so folds, samples and weights work as they do for classes.
    """

    targets: Targets
    measure: Loss = Loss()  # noqa: RUF009
    has_classes = suits_least_squares = False

    @property
    def link(self) -> Link:
        return self.measure.link

    @property
    def is_exponential(self) -> bool:
        return self.link is LOG

    @property
    def gradient(self) -> tuple[int, float]:
        return self.gradient_kernel.address, self.measure.parameter

    def read_y(self, y: Any, n_rows: int | None, first_row: int) -> np.ndarray:
        return self.targets.read(y, n_rows, first_row)

    def count(self, data: Partitions) -> tuple[Partitions, Census]:
        data, census = count_rows(data, measure_units(data))
        if census.counts.sum() < 2:
            raise ValueError(
                "There is only 1 sample with a weight above zero. A fit needs two rows."
            )
        return data, census

    def count_update(
        self, data: Partitions, head: TargetHead
    ) -> tuple[Partitions, Census, TargetHead]:
        extremes = target_range(data)
        if np.abs(head.units.standardise(extremes)).max() > _FURTHEST_TARGET:
            raise ParameterError(
                f"{named('y')} has a value over {_FURTHEST_TARGET:g} standard deviations from the "
                "targets of the fit. Check its unit, or fit again."
            )
        return *count_rows(data, head.units), head.having_seen(extremes)

    def responses(self, targets: np.ndarray, census: Census) -> np.ndarray:
        assert census.units
        return self.link.responses(targets, census.units)

    def loss(self, scores: np.ndarray, codes: np.ndarray, responses: np.ndarray) -> np.ndarray:
        return self.measure.deviance(responses, self.link.inverse(scores.astype(float))).sum(axis=0)

    def least_gain(self, class_weights: np.ndarray, loss: float) -> float:
        return _LEAST_TARGET_GAIN * loss

    def start(self, log_class_weights: np.ndarray) -> np.ndarray:
        return np.zeros(1)

    def linear_targets(
        self, codes: np.ndarray, responses: np.ndarray, n_outputs: int
    ) -> np.ndarray:
        return responses.T

    def fit_slope(
        self, lines: np.ndarray, codes: np.ndarray, wanted: np.ndarray, weight: np.ndarray
    ) -> np.ndarray:
        slopes = weight @ (lines * wanted) / (weight @ lines**2 + 1e-20)
        return slopes.clip(0, _STEEPEST)[:, None]

    def scorer(self, rows: TrainingRows, subsets: Subsets) -> Scorer:
        """The share of the loss that is explained, always against that of all the training rows.

        For squared errors that is R².
        """
        weight, targets = rows.sample.weight[subsets.rows], rows.sample.targets[subsets.rows]
        responses, whole = self.responses(targets, rows.census)[:, None], self._null_loss(rows)
        folds = [slice(*ends) for ends in pairwise(subsets.bounds[:-1])]

        def score(outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            losses = self.measure.deviance(responses, self.link.inverse(outputs)) / whole
            losses = losses.mean(axis=2) * weight[:, None]
            each = [losses[own].sum(axis=0) / (weight[own].sum() or np.nan) for own in folds]
            return 1 - np.array(each).clip(0), 1 - (losses.sum(axis=0) / weight.sum()).clip(0)

        return score

    def _null_loss(self, rows: TrainingRows) -> np.ndarray | float:
        """Each target's mean loss under the best constant."""
        responses, weight = self.responses(rows.sample.targets, rows.census), rows.sample.weight
        level = self.level(np.zeros(responses.T.shape), responses.T, weight)
        losses = self.measure.deviance(responses, self.link.inverse(level))
        return np.maximum(weight @ losses / weight.sum(), _LEAST_LOSS)

    def stack(
        self, held_out: OutOfFold, prior: np.ndarray, is_linear: np.ndarray, settings: StackSettings
    ) -> np.ndarray:
        return stack_by_least_squares(held_out, settings)

    def head(
        self,
        result: FitResult,
        rows: TrainingRows,
        predictor: Predictor,
        is_plain: bool,
        pool: Pool,
    ) -> TargetHead:
        sample, scored = result.rows.sample, result.scored_rows
        low, high = target_range(rows.data)
        size = min(len(scored), max(_FEWEST_USUAL_ROWS, _USUAL_SCORES // self.targets.width))
        drawn = resample(sample.weight[scored], size)
        own = predictor.ensemble.outputs(sample.Z[scored[drawn]].astype(np.float64))
        usual = np.array([result.held_out_scores[drawn], own], np.float64)
        usual.sort(axis=1)  # so that no score can be traced to its row
        kept_signs = np.select([low >= 0, high <= 0], [1, -1]).astype(np.int32) * (not is_plain)
        assert rows.census.units
        known = self.link.units(rows.census.units), usual, result.averaged_away, kept_signs
        head = TargetHead(self.targets, *known, self.measure, None, rows.exposure is not None)
        if self.is_exponential:  # a power of 2, so that it tells no row's value
            head = replace(head, ceiling=np.ldexp(2.0, np.frexp(high)[1]))
        return replace(head, spread=_spread_of(head, result, rows.census.units))

    def warnings(self, result: FitResult) -> list[str]:
        if (r2 := max(record.selection_score for record in result.records)) >= _WORST_R2:
            return []
        if not self.suits_least_squares:
            return ["Out of fold, the model predicts far worse than a constant. Does y drift?"]
        return [
            f"Out of fold, the model predicts far worse than the mean does (R² = {r2:.3g}). It may "
            "have too many nodes for its rows, or too weak a ridge; or the target may drift."
        ]


def _spread_of(head: TargetHead, result: FitResult, of_y: Units) -> Spread:
    """Rows count by their own weights. A longer exposure only makes a rate's error smaller."""
    sample, scored, exposure = result.rows.sample, result.scored_rows, result.rows.exposure
    exposure = np.ones(len(scored)) if exposure is None else exposure[scored]
    drawn = resample(sample.weight[scored] / exposure, min(len(scored), MOST_ROWS))
    scores, targets = result.held_out_scores[drawn], sample.targets[scored[drawn]]
    errors = (targets - of_y.standardise(head.values(scores))) * np.sqrt(exposure[drawn, None])
    errors /= np.exp(head.loss.spread_slope * scores)
    has_zeros = (targets == of_y.standardise(np.zeros(1))).mean(axis=0) >= _LEAST_ZERO_SHARE
    Z = sample.Z[scored[drawn]].astype(np.float64)
    return fit_spread(Z, scores, errors, of_y.scale, has_zeros)


class SquaredError(Regression):
    suits_least_squares = True
    gradient_kernel = squared_error

    def loss(self, scores: np.ndarray, codes: np.ndarray, responses: np.ndarray) -> np.ndarray:
        return ((scores - responses) ** 2).sum(axis=0)

    def _null_loss(self, rows: TrainingRows) -> float:
        return 1.0  # the targets are standardised over all the rows


class Tweedie(Regression):
    """Poisson's loss, the gamma loss and those between. Responses are in units of their mean."""

    gradient_kernel = tweedie

    def read_y(self, y: Any, n_rows: int | None, first_row: int) -> np.ndarray:
        return self.measure.read(self.targets, y, n_rows, first_row)

    def count(self, data: Partitions) -> tuple[Partitions, Census]:
        data, census = super().count(data)
        if not (census.units and census.units.centre.all()):
            raise ParameterError(f"{named('y')} is 0 in every row, so there is no rate to learn.")
        return data, census

    def level(self, scores: np.ndarray, responses: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """The predictions are to add up to the true total."""
        return -np.log(np.exp(scores, dtype=float) @ weight / weight.sum(dtype=float))

    def linear_targets(
        self, codes: np.ndarray, responses: np.ndarray, n_outputs: int
    ) -> np.ndarray:
        """A few huge amounts would otherwise set the line."""
        return np.log1p(responses.T, dtype=float)

    def fit_slope(
        self, lines: np.ndarray, codes: np.ndarray, wanted: np.ndarray, weight: np.ndarray
    ) -> np.ndarray:
        def loss(slope: float) -> np.ndarray:
            predicted = np.exp(slope * lines.clip(-_STEEPEST, _STEEPEST))
            predicted *= weight @ responses / (weight @ predicted)
            return weight @ self.measure.deviance(responses, predicted)

        responses = np.expm1(wanted, dtype=float)
        return _best_slopes(loss) if len(lines) else np.zeros((1, 1))


class Quantile(Regression):
    gradient_kernel = pinball
    max_step = np.inf  # a step is a weighted mean of the errors

    def level(self, scores: np.ndarray, responses: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """The right share of the held-out rows is to lie below the predictions."""
        errors, share = responses - scores, self.measure.parameter
        return np.quantile(errors, share, axis=1, weights=weight, method="inverted_cdf")

    def fit_slope(
        self, lines: np.ndarray, codes: np.ndarray, wanted: np.ndarray, weight: np.ndarray
    ) -> np.ndarray:
        """The lines follow the mean, which a skewed target's low quantiles hardly do."""

        def loss(slope: float) -> np.ndarray:
            level = self.level(slope * lines.T, wanted.T, weight)
            return weight @ self.measure.deviance(wanted, slope * lines + level)

        return _best_slopes(loss) if len(lines) else np.zeros((1, 1))


def _best_slopes(loss: Callable[[float], np.ndarray]) -> np.ndarray:
    return _SLOPES[np.argmin(list(map(loss, _SLOPES)), axis=0)][:, None]


def regression_objective(targets: Targets, loss: Loss) -> Regression:
    kind = Quantile if loss.is_quantile else Tweedie if loss.parameter else SquaredError
    return kind(targets, loss)


def objective_of(head: ClassHead | TargetHead) -> Objective:
    """That of a model of flat networks, which an update carries on with."""
    return SquaredError(head.targets) if isinstance(head, TargetHead) else Classification()

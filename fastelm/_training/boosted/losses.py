"""What the stages lower: the cross-entropy of classes, or the squared error of targets."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from fastelm._fitted.measures import geometric_mean
from fastelm._fitted.outputs import winners
from fastelm._solve.problem import Subsets
from fastelm.kernels.gradients import differentiate
from fastelm.kernels.sigmoid import sigmoid
from ..loss import SquaredLoss
from ..rows import TrainingRows
from ..score import r2_by_fold
from ..threshold import SmoothedGmean
from .layout import Layout
from .links import class_links, target_links

_LEAST_CLASS_GAIN = 2e-4  # of the loss of a constant score
_LEAST_TARGET_GAIN = 1e-3  # of the loss that is left: a target may have almost no noise
# A row that is predicted well still tells how far a step may go, so it keeps a chance of being
# searched: that of a row whose squared error is this share of the mean.
_LEAST_SQUARE = 0.25


class Slopes(NamedTuple):
    """`kernels.gradients.differentiate` describes the first two."""

    derivatives: np.ndarray
    importance: np.ndarray
    scratch: np.ndarray  # of the scores' shape


class StageLoss(ABC):
    """Scores are (outputs, rows of the layout)."""

    most_move: float  # of any row's score, by one stage
    score_unit: float  # a fitted network's outputs are the members' scores times this
    shift: np.ndarray  # is first added to those scores
    fit_links = staticmethod(class_links)

    def __init__(self, layout: Layout, rows: TrainingRows, loss: SquaredLoss) -> None:
        self._layout, self._rows = layout, rows

    @abstractmethod
    def differentiate(self, scores: np.ndarray, weight: np.ndarray, out: Slopes) -> None: ...

    def damp(self, sums: np.ndarray, searched: np.ndarray, out: Slopes, weight: np.ndarray) -> None:  # noqa: B027
        """Scale the gradients in a stage's `sums`, whose gates were chosen for these outputs."""

    @abstractmethod
    def of_rows(self, scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Each of these rows' loss, before its weight."""

    @abstractmethod
    def least_gain(self, left: float) -> float:
        """A fall in the summed loss, to `left`, by less than this is no progress."""

    @abstractmethod
    def measure(self, held_out: np.ndarray, subsets: Subsets) -> tuple[np.ndarray, np.ndarray]:
        """Each fold's score and the selection score, from the outputs for the sample's subsets."""


class CrossEntropy(StageLoss):
    most_move = 1.0  # in log odds: a lone rare row would otherwise get a huge step
    score_unit = 0.1  # keeps log odds where calibration's arcsinh is nearly linear

    def __init__(self, layout: Layout, rows: TrainingRows, loss: SquaredLoss) -> None:
        super().__init__(layout, rows, loss)
        own, totals = np.bincount(layout.codes, layout.weight), rows.splits.train_weight[-1]
        self._least_gain = _LEAST_CLASS_GAIN * own @ np.log(own.sum() / own)
        # From log odds under the members' class weights to those under the caller's.
        factors = 1 / totals if loss.class_factors is None else loss.class_factors
        shift = np.log(factors) + np.log(totals) - np.log(own)
        self.shift = shift[1:] - shift[0] if len(shift) == 2 else shift - shift.mean()

    def differentiate(self, scores: np.ndarray, weight: np.ndarray, out: Slopes) -> None:
        derivatives, importance, chances = out
        if len(scores) == 1:
            chances[:] = scores
            sigmoid(chances)
        else:
            np.exp(np.subtract(scores, scores.max(axis=0), out=chances), out=chances)
            np.divide(chances, chances.sum(axis=0), out=chances)
        differentiate(chances, self._layout.codes, weight, derivatives, importance)

    def of_rows(self, scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
        scores, codes = scores[:, rows], self._layout.codes[rows]
        if len(scores) == 1:
            against = np.where(codes == 1, -scores[0], scores[0])
            return np.maximum(against, 0) + np.log1p(np.exp(-np.abs(against)))
        scores -= scores.max(axis=0)
        return np.log(np.exp(scores).sum(axis=0)) - scores[codes, np.arange(len(rows))]

    def least_gain(self, left: float) -> float:
        return float(self._least_gain)

    def measure(self, held_out: np.ndarray, subsets: Subsets) -> tuple[np.ndarray, np.ndarray]:
        sample = self._rows.sample
        codes, weight = sample.codes[subsets.rows], sample.weight[subsets.rows]
        shape, right = (len(subsets.bounds) - 1, codes.max() + 1), winners(held_out) == codes
        cells = np.repeat(np.arange(shape[0]), np.diff(subsets.bounds)) * shape[1] + codes
        hits, totals = (np.bincount(cells, w, np.prod(shape)) for w in (weight * right, weight))
        recalls = np.minimum(hits / np.where(totals > 0, totals, np.nan), 1)
        selection = SmoothedGmean(codes, weight).at_midpoints(np.ascontiguousarray(held_out.T))
        return geometric_mean(recalls.reshape(shape)[:-1]), np.reshape(selection, 1)


class SquaredError(StageLoss):
    """Its Newton step is exact, so no move needs a cap."""

    most_move, score_unit, shift = np.inf, 1.0, np.zeros(1)
    fit_links = staticmethod(target_links)

    def differentiate(self, scores: np.ndarray, weight: np.ndarray, out: Slopes) -> None:
        derivatives, importance, errors = out
        gradient, curvature = derivatives[: len(scores)], derivatives[len(scores) :]
        np.subtract(self._layout.targets, scores, out=errors)
        np.multiply(errors, weight, out=gradient)
        curvature[:] = weight
        np.einsum("ij,ij->j", errors, errors, out=importance)
        importance += _LEAST_SQUARE * (importance @ weight) / weight.sum() + np.float32(1e-20)
        np.multiply(np.sqrt(importance, out=importance), weight, out=importance)

    def damp(self, sums: np.ndarray, searched: np.ndarray, out: Slopes, weight: np.ndarray) -> None:
        """Another target takes the share of its step that chance doesn't explain, as in the
        James-Stein estimator. An unrelated one would otherwise learn only noise from the stage."""
        if len(searched) == (n_targets := len(out.scratch)):
            return
        gradients, curvatures = np.split(sums[:, sums.shape[1] // 2 :], 2)  # those of the leaves
        gains = (gradients**2 / (curvatures + 1)).sum(axis=1)
        noise = np.einsum("ij,ij->i", out.derivatives[:n_targets], out.scratch) / np.count_nonzero(
            weight
        )
        by_chance = noise * (curvatures / (curvatures + 1)).sum(axis=1)
        trust = np.maximum(1 - by_chance / (gains + 1e-30), 0)
        trust[searched] = 1
        sums[:n_targets] *= trust[:, None]

    def of_rows(self, scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return ((scores[:, rows] - self._layout.targets[:, rows]) ** 2).sum(axis=0)

    def least_gain(self, left: float) -> float:
        return _LEAST_TARGET_GAIN * left

    def measure(self, held_out: np.ndarray, subsets: Subsets) -> tuple[np.ndarray, np.ndarray]:
        folds, pooled = r2_by_fold(held_out[:, None], self._rows.sample, subsets)
        return folds[:, 0], pooled

"""What the stages lower: the cross-entropy of classes, or the squared error of targets."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from fastelm._fitted.measures import geometric_mean
from fastelm._fitted.outputs import winners
from fastelm._solve.problem import Subsets
from ..loss import SquaredLoss
from ..rows import TrainingRows
from ..score import r2_by_fold
from ..threshold import SmoothedGmean
from .layout import Layout
from .links import class_links, target_links

_LEAST_CLASS_GAIN = 2e-4  # of the loss of a constant score
_LEAST_TARGET_GAIN = 1e-3  # of the loss that is left: a target may have almost no noise


class StageLoss(ABC):
    """Scores are (outputs, rows of the layout)."""

    most_move: float  # of any row's score, by one stage
    score_unit: float  # a fitted network's outputs are the members' scores times this
    shift: np.ndarray  # is first added to those scores
    fit_links = staticmethod(class_links)

    def __init__(self, layout: Layout, rows: TrainingRows, loss: SquaredLoss) -> None:
        self._layout, self._rows = layout, rows

    @abstractmethod
    def over(self, rows: np.ndarray) -> Callable[[np.ndarray], float]:
        """The function from scores to these rows' weighted and summed loss."""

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

    def over(self, rows: np.ndarray) -> Callable[[np.ndarray], float]:
        codes, weight = self._layout.codes[rows], self._layout.weight[rows].astype(np.float64)
        against, own = np.float32(1) - 2 * codes.astype(np.float32), (codes, np.arange(len(rows)))

        def of_two(scores: np.ndarray) -> float:
            wrong = scores[0].take(rows) * against
            return float(weight @ (np.maximum(wrong, 0) + np.log1p(np.exp(-np.abs(wrong)))))

        def of_many(scores: np.ndarray) -> float:
            scores = scores.take(rows, axis=1)
            scores -= scores.max(axis=0)
            return float(weight @ (np.log(np.exp(scores).sum(axis=0)) - scores[own]))

        return of_two if self._layout.n_classes == 2 else of_many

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

    def over(self, rows: np.ndarray) -> Callable[[np.ndarray], float]:
        targets, weight = self._layout.targets[:, rows], self._layout.weight[rows].astype(float)
        return lambda scores: float(weight @ ((scores[:, rows] - targets) ** 2).sum(axis=0))

    def least_gain(self, left: float) -> float:
        return _LEAST_TARGET_GAIN * left

    def measure(self, held_out: np.ndarray, subsets: Subsets) -> tuple[np.ndarray, np.ndarray]:
        folds, pooled = r2_by_fold(held_out[:, None], self._rows.sample, subsets)
        return folds[:, 0], pooled

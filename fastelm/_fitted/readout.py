"""From a regressor's scores to its predictions. It stands where a classifier has a `Decision`."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fastelm._rows.targets import Targets, Units


@dataclass(frozen=True, eq=False)
class Readout:
    targets: Targets
    units: Units
    # (2, rows, targets): some training rows' out-of-fold scores, and then the model's own, sorted.
    usual_scores: np.ndarray
    averaged_away: float  # as `Decision` describes it
    # For each target: 1 if it was never negative, -1 if never positive, and otherwise 0.
    signs: np.ndarray

    @property
    def bounds(self) -> np.ndarray:
        """Each target's lowest prediction, and then each one's highest."""
        return np.where([self.signs > 0, self.signs < 0], 0, [[-np.inf], [np.inf]])

    def having_seen(self, extremes: np.ndarray) -> Self:
        """After further rows with this `target_range`, which may cross 0."""
        return replace(self, signs=self.signs * (self.signs * extremes >= 0).all(axis=0))

    def values(self, scores: np.ndarray) -> np.ndarray:
        """The predictions, as (rows, targets)."""
        values = self.units.restore(scores)
        return values.clip(*self.bounds) if self.signs.any() else values

    def bounded(self, scores: np.ndarray) -> np.ndarray:
        """The predictions, standardised as the scores are."""
        return scores.clip(*self.units.standardise(self.bounds))

    def predictions(self, scores: np.ndarray) -> np.ndarray:
        """With as many dimensions as y had."""
        values = self.values(scores)
        return values[:, 0] if self.targets.is_flat else values

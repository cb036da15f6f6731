"""From a regressor's scores to its predictions. It stands where a classifier has a `Decision`."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fastelm._rows.targets import Targets, Units


class Link:
    """Joins a score to what it predicts, which is `inverse(units.restore(score))`.

    This one is the identity. Under any, a score of 0 predicts the mean of y.
    """

    name = "identity"

    def inverse(self, values: np.ndarray) -> np.ndarray:
        return values

    def units(self, of_y: Units) -> Units:
        return of_y

    def responses(self, targets: np.ndarray, of_y: Units) -> np.ndarray:
        """What `inverse(score)` predicts, from the standardised targets."""
        return targets


class _LogLink(Link):
    name = "log"

    def inverse(self, values: np.ndarray) -> np.ndarray:
        return np.exp(values)

    def units(self, of_y: Units) -> Units:
        return Units(np.log(of_y.centre), np.ones_like(of_y.scale))

    def responses(self, targets: np.ndarray, of_y: Units) -> np.ndarray:
        return of_y.restore(targets) / of_y.centre


IDENTITY, LOG = Link(), _LogLink()
LINKS = {link.name: link for link in (IDENTITY, LOG)}


@dataclass(frozen=True, eq=False)
class Readout:
    targets: Targets
    units: Units
    # (2, rows, targets): some training rows' out-of-fold scores, and then the model's own, sorted.
    usual_scores: np.ndarray
    averaged_away: float  # as `Decision` describes it
    # For each target: 1 if it was never negative, -1 if never positive, and otherwise 0.
    signs: np.ndarray
    link: Link = IDENTITY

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

    def bounded(self, scores: np.ndarray) -> np.ndarray:
        """The predictions, standardised as the scores are."""
        return self.units.standardise(self.values(scores))

    def predictions(self, scores: np.ndarray) -> np.ndarray:
        """With as many dimensions as y had."""
        values = self.values(scores)
        return values[:, 0] if self.targets.is_flat else values

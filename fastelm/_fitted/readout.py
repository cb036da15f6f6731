"""From a regressor's scores to its predictions. It stands where a classifier has a `Decision`."""

from dataclasses import dataclass

import numpy as np

from fastelm._data.targets import Targets, Units


@dataclass(frozen=True, eq=False)
class Readout:
    targets: Targets
    units: Units
    # (2, rows, targets): some training rows' out-of-fold scores, and then the model's own for them.
    usual_scores: np.ndarray
    averaged_away: float  # as `Decision` describes it

    def predictions(self, scores: np.ndarray) -> np.ndarray:
        """With as many dimensions as y had."""
        values = self.units.restore(scores)
        return values[:, 0] if self.targets.is_flat else values

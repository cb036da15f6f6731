"""Prediction intervals, by conformal prediction with errors that are scaled row by row.

A small network predicts the size of each row's error: its *spread*. Out-of-fold errors, each over
its own spread, then show how many spreads an interval must reach on each side (Lei et al., 2018).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastelm._base.errors import ParameterError, named
from .networks import DenseNetwork
from .predictor import Predictor


class Spread(NamedTuple):
    network: DenseNetwork  # from a row's scores and then its Z, to the logarithms of its spreads
    errors: np.ndarray  # (rows, targets): truth less prediction, in spreads, sorted by column
    has_zeros: np.ndarray  # whether each target is often 0, and never beyond it

    def reach(self, confidence: float) -> np.ndarray:
        """(2, targets): from a prediction to its interval's ends, in spreads."""
        n = len(self.errors)
        if (outside := int((n + 1) * (1 - confidence) / 2 + 1e-9)) < 1:
            raise ParameterError(
                f"The model has {n:,} out-of-fold errors, which support a {named('confidence')} of "
                f"at most {np.floor(1e4 * (n - 1) / (n + 1)) / 1e4:g}, not {confidence:g}."
            )
        return self.errors[[outside - 1, -outside]]


@dataclass(frozen=True)
class WithSpread(Predictor):
    """Its scores are followed by the logarithms of their spreads."""

    spread: Spread

    @property
    def n_outputs(self) -> int:
        return 2 * self.ensemble.n_outputs

    def outputs(self, Z: np.ndarray) -> np.ndarray:
        scores = self.ensemble.outputs(Z)
        return np.hstack([scores, self.spread.network.outputs(np.hstack([scores, Z]))])

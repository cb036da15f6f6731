"""What a regressor's prediction means: the loss that it lowers, and the link from its score."""

from typing import Any, NamedTuple

import numpy as np

from fastelm._base.errors import ParameterError, named
from fastelm._rows.targets import Targets, Units

# For each loss, the option that sets its parameter, and that parameter's default.
LOSS_PARAMETERS = {
    "squared": (None, 0.0),
    "poisson": (None, 1.0),
    "gamma": (None, 2.0),
    "tweedie": ("tweedie_power", 1.5),
    "quantile": ("quantile", 0.5),
}
_TINY = 1e-300


class Link:
    """Joins a score to what it predicts, which is `inverse(units.restore(score))`.

    This one is the identity. Under any, a score of 0 predicts the mean of y.
    """

    scale = "prediction"  # on which an explanation's contributions add up
    onnx_inverse: str | None = None  # the operator

    def inverse(self, values: np.ndarray) -> np.ndarray:
        return values

    def units(self, of_y: Units) -> Units:
        return of_y

    def responses(self, targets: np.ndarray, of_y: Units) -> np.ndarray:
        """What `inverse(score)` predicts, from the standardised targets."""
        return targets


class _LogLink(Link):
    scale, onnx_inverse = "log", "Exp"

    def inverse(self, values: np.ndarray) -> np.ndarray:
        return np.exp(values)

    def units(self, of_y: Units) -> Units:
        return Units(np.log(of_y.centre), np.ones_like(of_y.scale))

    def responses(self, targets: np.ndarray, of_y: Units) -> np.ndarray:
        return (of_y.restore(targets) / of_y.centre).clip(0)  # which rounding may pass


IDENTITY, LOG = Link(), _LogLink()


class Loss(NamedTuple):
    """All but the quantile's are Tweedie deviances, and differ only in their power."""

    name: str = "squared"
    parameter: float = 0.0  # that power, or the quantile

    @property
    def is_quantile(self) -> bool:
        return self.name == "quantile"

    @property
    def link(self) -> Link:
        return IDENTITY if self.is_quantile or not self.parameter else LOG

    def __str__(self) -> str:
        return f"{self.name} ({self.parameter:g})" if LOSS_PARAMETERS[self.name][0] else self.name

    def read(self, targets: Targets, y: Any, n_rows: int | None, first_row: int) -> np.ndarray:
        """As `Targets.read`, for a y that has a deviance."""
        values, is_gamma = targets.read(y, n_rows, first_row), self.name == "gamma"
        if self.link is LOG and (wrong := values <= 0 if is_gamma else values < 0).any():
            value, place = targets.first(values, wrong, first_row)
            rule = "above 0. For zeros, use 'tweedie'" if is_gamma else "of 0 or more"
            problem = f"{named('loss')} {self.name!r} needs values {rule}"
            raise ParameterError(f"{named('y')} holds {value:g} {place}, but {problem}.")
        return values

    def deviance(self, y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """Each row's, as scikit-learn defines it. A quantile's is the pinball loss."""
        power = self.parameter
        if self.is_quantile:
            return (y - predicted) * (self.parameter - (y < predicted))
        if power == 0:
            return (y - predicted) ** 2
        ratio = np.maximum(y / (predicted := np.maximum(predicted, _TINY)), _TINY)
        if power == 1:
            half = ratio * np.log(ratio) - ratio + 1
        elif power == 2:
            half = ratio - np.log(ratio) - 1
        else:
            half = ((ratio ** (2 - power) - 1) / (2 - power) - ratio + 1) / (1 - power)
        return 2 * half * predicted ** (2 - power)

    @property
    def spread_slope(self) -> float:
        """How fast the logarithm of an error's size grows with the score, if the loss is right."""
        return self.parameter / 2 if self.link is LOG else 0.0

    def unit(self, scale: np.ndarray) -> np.ndarray:
        """The factor on the deviance, where y and the predictions are multiplied by `scale`."""
        return scale if self.is_quantile else scale ** (2 - self.parameter)

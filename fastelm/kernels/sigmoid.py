"""A logistic sigmoid that the compiler can vectorise, within 4 ulp of the true value."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .activation import Activation
from .exponential import REALS, exponential_parts


def _formula(bits: int) -> Callable[[Any], Any]:
    real, parts = REALS[bits], exponential_parts(bits)
    # Below `lowest`, 2^k is infinite and the result is 0. Above `highest`, it rounds to 1.
    lowest, highest = real(-np.finfo(real).maxexp * math.log(2)), real(64)

    def evaluate(x: Any) -> Any:
        x = lowest if x < lowest else x
        x = highest if x > highest else x
        power, above, below = parts(x)
        return below / (below + power * above)

    return evaluate


def _slope(values: np.ndarray) -> np.ndarray:
    outputs = SIGMOID(values)
    return outputs - outputs * outputs


SIGMOID = Activation("sigmoid", _formula, _slope, flops=30, reaches_one_at=40.0)

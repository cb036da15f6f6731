"""The activations besides the sigmoid, as formulas without a branch or a call, which vectorise.

Each is within a few rounding errors of 1 of the true value. The sine's error also grows as its
input's own rounding does.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .activation import Activation
from .exponential import REALS, exponential_parts

_Formula = Callable[[Any], Any]
# 2π as two terms. The first has trailing zero bits, so a count of turns times it is exact.
_TURN = {64: (6.2831853069365025, 2.430840202602477e-10), 32: (6.28125, 1.9353071795864769e-3)}
_SINE_TERMS = {64: 11, 32: 6}  # of its Taylor series, which at π/2 leave under a rounding error


def _tanh(bits: int) -> _Formula:
    real, parts = REALS[bits], exponential_parts(bits)
    reach = real(20)  # past this the result rounds to ±1

    def evaluate(x: Any) -> Any:
        x = -reach if x < -reach else x
        x = reach if x > reach else x
        power, above, below = parts(x + x)
        return (below - power * above) / (below + power * above)

    return evaluate


def _relu(bits: int) -> _Formula:
    zero = REALS[bits](0)
    return lambda x: zero if x < zero else x


def _sine(bits: int) -> _Formula:
    """Take off whole turns, and reflect what is left into ±π/2."""
    real, n_terms = REALS[bits], _SINE_TERMS[bits]
    (turn_high, turn_low), per_turn = map(real, _TURN[bits]), real(1 / math.tau)
    pi, peak, zero = real(math.pi), real(math.pi / 2), real(0)
    series = [(-1) ** n / math.factorial(2 * n + 1) for n in range(n_terms - 1, 0, -1)]
    coefficients = np.array(series, real)

    def evaluate(x: Any) -> Any:
        turns = np.rint(x * per_turn)
        r = (x - turns * turn_high) - turns * turn_low
        r = pi - r if r > peak else r
        r = -pi - r if r < -peak else r
        r = zero if abs(r) > peak else r  # only where x is too large for its angle to be known
        square, tail = r * r, zero
        for term in range(n_terms - 1):
            tail = (tail + coefficients[term]) * square
        return r + r * tail

    return evaluate


def _gaussian(bits: int) -> _Formula:
    real, parts = REALS[bits], exponential_parts(bits)
    # Past this the result is under a rounding error of 1. A 0 makes no slow subnormal products.
    reach, zero = real(-math.log(np.finfo(real).eps / 2)), real(0)

    def evaluate(x: Any) -> Any:
        square = x * x
        power, above, below = parts(reach if square > reach else square)
        return zero if square > reach else power * above / below

    return evaluate


TANH: Activation = Activation(
    "tanh", _tanh, lambda x: 1 - TANH(x) ** 2, flops=30, reaches_one_at=40.0, steepness=0.5
)
RELU = Activation(
    "relu",
    _relu,
    lambda x: 1.0 * (x > 0),
    flops=10,
    reaches_one_at=1.0,
    steepness=0.25,
    straight_at=1.0,
)
SINE: Activation = Activation(
    "sine", _sine, lambda x: SINE(x + math.pi / 2), 30, reaches_one_at=math.pi / 2, steepness=0.3
)
RBF: Activation = Activation(
    "rbf",
    _gaussian,
    lambda x: -2 * x * RBF(x.copy()),
    flops=30,
    reaches_one_at=0.0,
    steepness=0.25,
    straight_at=-(0.5**0.5),
)

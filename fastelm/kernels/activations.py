"""What turns a node's input into its output, and the loops that apply it.

A kernel whose first parameter is an `Activation` is compiled apart for each one that it is given.
So the formula is inlined into its loops, and an unused activation costs nothing.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from ._compile import OPTIONS, RealsOut, helper, kernel
from ._intrinsics import prefer_wide_vectors
from .exponential import REALS, exponential_parts

# 2π as two terms. The first has trailing zero bits, so a count of turns times it is exact.
_TURN = {64: (6.2831853069365025, 2.430840202602477e-10), 32: (6.28125, 1.9353071795864769e-3)}
_SINE_TERMS = {64: 11, 32: 6}  # of its Taylor series, which at π/2 leave under a rounding error


@dataclass(eq=False)
class Activation:
    name: str
    formula: Callable[[int], Callable[[Any], Any]]  # the scalar function, for floats of n bits
    slope: Callable[[np.ndarray], np.ndarray]  # its derivative; the argument may be overwritten
    flops: float  # one value takes as long as this many multiplications and additions in BLAS
    reaches_one_at: float  # an input whose output is exactly 1
    # Nodes are drawn to suit the sigmoid. With their inputs times this, they bend about as sharply.
    steepness: float = 1.0
    straight_at: float = 0.0  # an input around which the output is a sloping line

    def __post_init__(self) -> None:
        # Numba types an argument by this attribute. The type holds the name, and no data passes.
        self._numba_type_ = types.TypeRef(types.Opaque(self.name))
        ACTIVATIONS[self.name] = self

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Overwrite a C-ordered array with its activation, and return it."""
        activate(self, values.reshape(-1))
        return values


ACTIVATIONS: dict[str, Activation] = {}


def _apply(activation: Activation, x: Any) -> Any:
    """Stands for the overload below."""


@overload(_apply, jit_options=OPTIONS)
def _formula_for(activation: Any, x: Any) -> Callable[[Any, Any], Any]:
    formula = helper(ACTIVATIONS[activation.instance_type.name].formula(x.bitwidth))

    def apply(activation: Any, x: Any) -> Any:
        return formula(x)

    return apply


@helper
def activate_first(activation: Activation, values: np.ndarray, count: int) -> None:
    prefer_wide_vectors()
    for i in range(count):
        values[i] = _apply(activation, values[i])


@helper
def activate_and_weigh(
    activation: Activation, values: np.ndarray, n_columns: int, weight: np.ndarray
) -> None:
    """The product is free here, as the loop waits on the formula; a second pass is not."""
    prefer_wide_vectors()
    for j in range(n_columns):
        column = values[j * len(weight) :]
        for i in range(len(weight)):
            column[i] = weight[i] * _apply(activation, column[i])


@helper
def activate_and_sum(
    activation: Activation, values: np.ndarray, coefficients: np.ndarray, total: np.ndarray
) -> None:
    """total += activation(values) @ coefficients, for column-major values. Fused, as above."""
    prefer_wide_vectors()
    for j in range(len(coefficients)):
        column, coefficient = values[j * len(total) :], coefficients[j]
        for i in range(len(total)):
            total[i] += coefficient * _apply(activation, column[i])


@kernel
def activate(activation: Activation, values: RealsOut) -> None:
    """Replace each value by its activation."""
    prefer_wide_vectors()
    # The values before the first cache line go apart, so that no vector straddles two lines.
    head = min(len(values), int(-np.int64(values.ctypes.data)) % 64 // values.itemsize)
    activate_first(activation, values, head)
    activate_first(activation, values[head:], len(values) - head)


# The formulas have no branch or call, so they vectorise. Each is within a few rounding errors of 1
# of the true value. The sine's error also grows as its input's own rounding does.
_Formula = Callable[[Any], Any]


def _sigmoid(bits: int) -> _Formula:
    """Within 4 ulp of the true value."""
    real, parts = REALS[bits], exponential_parts(bits)
    # Below `lowest`, 2^k is infinite and the result is 0. Above `highest`, it rounds to 1.
    lowest, highest = real(-np.finfo(real).maxexp * math.log(2)), real(64)

    def evaluate(x: Any) -> Any:
        x = lowest if x < lowest else x
        x = highest if x > highest else x
        power, above, below = parts(x)
        return below / (below + power * above)

    return evaluate


def _sigmoid_slope(values: np.ndarray) -> np.ndarray:
    outputs = SIGMOID(values)
    return outputs - outputs * outputs


SIGMOID = Activation("sigmoid", _sigmoid, _sigmoid_slope, flops=30, reaches_one_at=40.0)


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

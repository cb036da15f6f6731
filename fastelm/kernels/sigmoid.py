"""A logistic sigmoid that the compiler can vectorise, within 4 ulp of the true value.

Numba calls the scalar `exp` of the C library. Instead, write exp(-x) = 2^k exp(r) with k whole
and |r| <= ln(2)/2, and take a Padé approximant exp(r) = (E + O) / (E - O), where E and O are
even and odd polynomials in r. Then

    sigmoid(x) = 1 / (1 + exp(-x)) = (E - O) / ((E - O) + 2^k (E + O)),

so the approximant's division and the sigmoid's are one, and there is no branch or table.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ._intrinsics import shift_into_exponent
from .activation import Activation, activate

# ln(2) as two terms. The first has trailing zero bits, so k times it is exact.
_LN2 = {
    64: (0.6931471803691238, 1.9082149292705877e-10),
    32: (0.693359375, -2.1219444005469057e-4),
}


def _pade_coefficients(order: int) -> list[float]:
    return [math.comb(order, i) / math.perm(2 * order, i) for i in range(order + 1)]


def _formula(bits: int) -> Callable[[Any], Any]:
    """Every constant is in the precision of x, or float32 would be widened."""
    double = bits == 64
    real = np.float64 if double else np.float32
    limits = np.finfo(real)
    c = tuple(map(real, _pade_coefficients(6) if double else [*_pade_coefficients(3), 0, 0, 0]))
    c0, c1, c2, c3, c4, c5, c6 = c
    ln2_high, ln2_low = map(real, _LN2[bits])
    log2_e = real(1 / math.log(2))
    # Adding this rounds to a whole number, and leaves k + the exponent bias in the lowest bits.
    rounder = real(1.5 * 2**limits.nmant + limits.maxexp - 1)
    # Below `lowest`, 2^k is infinite and the result is 0. Above `highest`, it rounds to 1.
    lowest, highest = real(-limits.maxexp * math.log(2)), real(64)

    def evaluate(x: Any) -> Any:
        x = lowest if x < lowest else x
        x = highest if x > highest else x
        rounded = rounder - x * log2_e
        k = rounder - rounded
        r = (k * ln2_high - x) + k * ln2_low
        square = r * r
        if double:
            even = c0 + square * (c2 + square * (c4 + square * c6))
            odd = c1 + square * (c3 + square * c5)
        else:
            even = c0 + square * c2
            odd = c1 + square * c3
        below, above = even - r * odd, even + r * odd
        return below / (below + shift_into_exponent(rounded) * above)

    return evaluate


def sigmoid(values: np.ndarray) -> np.ndarray:
    """Overwrite a C-ordered array with its sigmoid, and return it."""
    activate(SIGMOID, values.reshape(-1))
    return values


def _slope(values: np.ndarray) -> np.ndarray:
    outputs = sigmoid(values)
    return outputs - outputs * outputs


SIGMOID = Activation("sigmoid", _formula, _slope, flops=30, reaches_one_at=40.0)

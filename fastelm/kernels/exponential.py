"""An exponential that the compiler can vectorise. Numba calls the scalar one of the C library.

Write exp(-x) = 2^k exp(r) with k whole and |r| <= ln(2)/2, and take a Padé approximant
exp(r) = (E + O) / (E - O), where E and O are even and odd polynomials in r. There is no branch or
table, and a caller that divides anyway can make that division and the approximant's one.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ._compile import helper
from ._intrinsics import shift_into_exponent

# Every constant of a formula is in the precision of x, or float32 would be widened.
REALS: dict[int, Any] = {64: np.float64, 32: np.float32}
# ln(2) as two terms. The first has trailing zero bits, so k times it is exact.
_LN2 = {
    64: (0.6931471803691238, 1.9082149292705877e-10),
    32: (0.693359375, -2.1219444005469057e-4),
}


def _pade_coefficients(order: int) -> list[float]:
    return [math.comb(order, i) / math.perm(2 * order, i) for i in range(order + 1)]


def exponential_parts(bits: int) -> Callable[[Any], tuple[Any, Any, Any]]:
    """The function from x to (2^k, E + O, E - O). The caller keeps k in the exponent's range."""
    double, real = bits == 64, REALS[bits]
    limits = np.finfo(real)
    c = tuple(map(real, _pade_coefficients(6) if double else [*_pade_coefficients(3), 0, 0, 0]))
    c0, c1, c2, c3, c4, c5, c6 = c
    ln2_high, ln2_low = map(real, _LN2[bits])
    log2_e = real(1 / math.log(2))
    # Adding this rounds to a whole number, and leaves k + the exponent bias in the lowest bits.
    rounder = real(1.5 * 2**limits.nmant + limits.maxexp - 1)

    @helper
    def parts(x: Any) -> tuple[Any, Any, Any]:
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
        return shift_into_exponent(rounded), even + r * odd, even - r * odd

    return parts

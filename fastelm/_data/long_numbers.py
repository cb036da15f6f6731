"""Whole numbers past 2⁵³, such as account numbers, of which a float holds only the first digits.

Each is carried as its nearest float and a remainder. A model takes an offset from such a column
before it adds the two, which leaves numbers that a float holds exactly.
"""

from decimal import Decimal
from numbers import Integral
from typing import Any

import numpy as np

LONG = 2.0**53
_LOW_BITS = 2047  # without these, any 64-bit integer is exact as a float
_OFFSET_STEP = 1e9  # so that an offset is no row's own number
# Times in nanoseconds have a close pair now and then, and lose nothing by it.
_HARMLESS_SHARE = 0.001


def long_columns(numbers: np.ndarray) -> list[int]:
    """The columns of a matrix that reach 2⁵³."""
    is_long = np.abs(numbers) >= LONG
    return np.flatnonzero(is_long.any(axis=0)).tolist() if is_long.any() else []


def cell_remainder(cell: Any, number: float) -> float:
    """NaN for a float, whose last digits are gone already."""
    is_exact = isinstance(cell, Integral | Decimal) or str(cell).strip().lstrip("+-").isdecimal()
    return float(int(cell) - int(number)) if is_exact else np.nan


def array_remainders(array: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """`numbers` is the array as floats."""
    if array.dtype.kind not in "iu" or array.dtype.itemsize < 8:
        return np.where(np.abs(numbers) > LONG, np.nan, 0.0)
    low = np.asarray(array) & _LOW_BITS
    return np.nan_to_num((np.asarray(array) - low).astype(np.float64) - numbers + low)


def are_merged(numbers: np.ndarray, remainders: np.ndarray, offset: float = 0.0) -> bool:
    """Whether neighbours are one float, even after the offset is taken from them."""
    is_known = ~np.isnan(numbers + remainders)
    numbers, remainders = numbers[is_known], remainders[is_known]
    n_distinct = len(np.unique(numbers + 1j * remainders))
    return len(np.unique(numbers - offset + remainders)) < (1 - _HARMLESS_SHARE) * n_distinct


def find_offset(numbers: np.ndarray, remainders: np.ndarray) -> float:
    """0 if floats keep the numbers apart as they are."""
    if not are_merged(numbers, remainders):
        return 0.0
    middle = np.quantile(numbers[np.abs(numbers) >= LONG], 0.5, method="lower")
    return float(np.round(middle / _OFFSET_STEP) * _OFFSET_STEP)


def less_offset(
    column: str | int, numbers: np.ndarray, remainders: np.ndarray, offset: float
) -> np.ndarray:
    if np.isnan(remainders).any():
        raise ValueError(
            f"Column {column!r} of X holds floats, such as {numbers[np.isnan(remainders)][0]:.17g}"
            ", which have lost the last digits of the whole numbers that the model was fitted on "
            "there. Give them as integers: in pandas, Int64 allows gaps."
        )
    return numbers - offset + remainders

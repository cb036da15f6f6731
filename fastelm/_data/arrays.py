"""Dense input: ndarrays, memory maps and nested lists."""

from collections.abc import Iterator
from decimal import Decimal
from numbers import Complex, Real
from typing import Any

import numpy as np

from .features import BLOCK_CELLS, Features, check_shape, infinity_error

_KERNEL_DTYPES = (np.dtype(np.float64), np.dtype(np.float32))
NUMBER_TYPES = (Real, Decimal, np.bool_)
_USE_A_TABLE = (
    "Arrays and lists hold numbers only: pass text and categories as columns of a pandas, "
    "Polars or Arrow table, which fastelm encodes for you."
)


class ArrayFeatures(Features):
    def __init__(self, array: np.ndarray) -> None:
        self._array = array
        self.n_rows = len(array)

    def check(self) -> None:
        if self._array.dtype.kind != "f":
            return
        step = max(1, BLOCK_CELLS // self._array.shape[1])
        for start in range(0, self.n_rows, step):
            infinite = np.isinf(as_floats(self._array[start : start + step]))
            if infinite.any():
                row, column = np.argwhere(infinite)[0].tolist()
                raise infinity_error(start + row, column)

    def blocks(self, max_rows: int) -> Iterator[np.ndarray]:
        for start in range(0, self.n_rows, max_rows):
            yield self._array[start : start + max_rows]

    def take(self, rows: np.ndarray) -> np.ndarray:
        return self._array[rows]


def as_array(X: Any) -> np.ndarray:
    """Return X as a 2-D array of a real dtype; one that already is, is not copied."""
    try:
        array = np.asarray(X)
    except ValueError as error:
        raise _ragged_error(X) from error
    if array.ndim == 0 and array.dtype.kind in "OUS":
        raise TypeError(
            "X must be an array, a list of rows, a SciPy sparse matrix, or a pandas, Polars or "
            f"Arrow table, not {type(X).__name__}. Load the data into one of these first."
        )
    check_shape(array.shape)
    if array.dtype.kind in "US" and not isinstance(X, np.ndarray):
        array = np.asarray(X, dtype=object)  # NumPy made text of the numbers too: find the cell
    if array.dtype.kind != "O":
        check_real(array.dtype)
    if isinstance(X, np.ndarray) and hasattr(X, "mask"):
        return _from_objects(np.where(X.mask, np.nan, array)) if array.dtype.kind == "O" else X
    return _from_objects(array) if array.dtype.kind == "O" else array


def as_floats(array: np.ndarray) -> np.ndarray:
    """Return native float64 or float32, with NaN in masked cells; copy only if needed."""
    if type(array) is np.ndarray and array.dtype in _KERNEL_DTYPES:
        return array
    with np.errstate(over="ignore"):  # a long double too large becomes inf, which is refused
        floats = np.array(array, dtype=np.float64)
    if hasattr(array, "mask"):
        np.copyto(floats, np.nan, where=array.mask)
    return floats


def check_real(dtype: np.dtype) -> None:
    if dtype.kind == "c":
        raise _complex_error()
    if dtype.kind in "UST":
        raise ValueError(f"X holds text (dtype {dtype}). {_USE_A_TABLE}")
    if dtype.kind not in "fiub":
        raise TypeError(
            f"X has dtype {dtype}, which is not a type of number. Convert it to numbers, or pass "
            "columns of several types as a pandas, Polars or Arrow table."
        )


def is_null_type(kind: type) -> bool:
    # pandas' markers are known by name, so that pandas need not be imported.
    return kind.__name__ in ("NoneType", "NAType", "NaTType")


def _from_objects(array: np.ndarray) -> np.ndarray:
    kinds = set(map(type, array.flat))
    nulls = set(filter(is_null_type, kinds))
    unusable = {kind for kind in kinds - nulls if not issubclass(kind, NUMBER_TYPES)}
    if unusable:
        raise next(
            _cell_error(value, *place)
            for place, value in np.ndenumerate(array)
            if type(value) in unusable
        )
    cells = (np.nan if type(value) in nulls else value for value in array.flat)
    try:
        return np.fromiter(cells, np.float64, array.size).reshape(array.shape)
    except OverflowError as error:
        raise ValueError("X holds a number too large for float64. Rescale its column.") from error


def _cell_error(value: object, row: int, column: int) -> Exception:
    place = f"at row {row}, column {column}"
    if isinstance(value, str | bytes):
        return ValueError(f"X holds text, {value[:40]!r}, {place}. {_USE_A_TABLE}")
    if isinstance(value, Complex):
        return _complex_error()
    return TypeError(
        f"X holds a {type(value).__name__} {place}. Each cell of this argument must be a number, "
        "None or, in a table, a string: convert it to a number."
    )


def _complex_error() -> ValueError:
    return ValueError(
        "Complex data not supported: pass the real and imaginary parts of X as separate columns."
    )


def _ragged_error(X: Any) -> ValueError:
    lengths = [len(row) if hasattr(row, "__len__") else 1 for row in X]
    for row, length in enumerate(lengths):
        if length != lengths[0]:
            return ValueError(
                f"X is ragged: row {row} has {length} values, but row 0 has {lengths[0]}. "
                "Give every row the same length, with NaN or None for a missing value."
            )
    return ValueError("X is ragged: some cells hold sequences. Give each cell a single number.")

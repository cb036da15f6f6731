"""X as blocks of rows: what every kind of X can do, and how dense and sparse matrices do it.

Dense input is an ndarray, a memory map or nested lists. Sparse input is read as CSR rows.
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from decimal import Decimal
from numbers import Complex, Real
from typing import Any, TypeAlias

import numpy as np

# Consecutive or chosen rows of the input: a 2-D ndarray, a CSR matrix or an in-memory table.
Raw: TypeAlias = Any

# How many cells a scan or a temporary dense block may hold at once.
BLOCK_CELLS = 1 << 20

_KERNEL_DTYPES = (np.dtype(np.float64), np.dtype(np.float32))
NUMBER_TYPES = (Real, Decimal, np.bool_)
_USE_A_TABLE = (
    "Arrays and lists hold numbers only: pass text and categories as columns of a pandas, "
    "Polars or Arrow table, which fastelm encodes for you."
)


class Features(ABC):
    """The rows of X, readable a block at a time and as often as needed."""

    n_rows: int

    @abstractmethod
    def check(self) -> None:
        """Scan all rows once, and refuse infinity by row and column."""

    @abstractmethod
    def blocks(self, max_rows: int) -> Iterator[Raw]:
        """Yield consecutive blocks of `max_rows` rows; the last, or a stream's, may be shorter."""

    @abstractmethod
    def take(self, rows: np.ndarray) -> Raw:
        """Return the rows at these sorted positions."""

    def placed_blocks(self, max_rows: int) -> Iterator[tuple[slice, Raw]]:
        """Yield each block with its rows' positions in X."""
        start = 0
        for raw in self.blocks(max_rows):
            yield slice(start, start + raw.shape[0]), raw
            start += raw.shape[0]


def block_rows(width: int) -> int:
    """Rows to read at a time: at most 8 MB of them. This never depends on `n_jobs`."""
    return max(64, min(32_768, BLOCK_CELLS // width))


def infinity_error(row: int, column: int | str) -> ValueError:
    return ValueError(
        f"X contains infinity (inf) at row {row}, column {column!r}. "
        "Replace it with a finite number, or with NaN to mark it as missing."
    )


def check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        remedy = (
            "with X.reshape(len(X), -1)"
            if len(shape) > 2
            else "with X.reshape(-1, 1) if it is one feature, or X.reshape(1, -1) if it is one row"
        )
        raise ValueError(
            f"X must be 2-D (rows by features), but its shape is {shape}. "
            f"Reshape your data {remedy}."
        )
    if shape[1] == 0:
        raise ValueError(f"X has 0 feature(s) (shape={shape}) while a minimum of 1 is required.")


def check_width(found: int, expected: int) -> None:
    if found != expected:
        raise ValueError(
            f"X has {found} features, but Model is expecting {expected} features as input. "
            "Pass the columns that it was fitted on, in the same order."
        )


class ArrayFeatures(Features):
    """Dense rows, whose blocks are views."""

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


def is_sparse(X: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return hasattr(sparse, "issparse") and sys.modules["scipy.sparse"].issparse(X)


class SparseFeatures(Features):
    """A SciPy matrix of any format, whose blocks are CSR."""

    def __init__(self, matrix: Any) -> None:
        self._matrix = as_csr(matrix)
        self.n_rows = matrix.shape[0]

    def check(self) -> None:
        if self._matrix.dtype.kind != "f":
            return
        for start, block in row_blocks(self._matrix):
            infinite = np.isinf(block.data)
            if infinite.any():
                entry = infinite.argmax()
                row = int(np.searchsorted(block.indptr, entry, side="right")) - 1
                raise infinity_error(start + row, int(block.indices[entry]))

    def blocks(self, max_rows: int) -> Iterator[Raw]:
        for start in range(0, self.n_rows, max_rows):
            yield _rows(self._matrix, start, start + max_rows)

    def take(self, rows: np.ndarray) -> Raw:
        return self._matrix[rows]


def as_csr(matrix: Any) -> Any:
    """Return a well-formed CSR matrix: the caller's own if it is one, so never change it."""
    check_shape(matrix.shape)
    check_real(matrix.dtype)
    if matrix.format != "csr":
        _check_structure(matrix)
        matrix = matrix.tocsr()
    _check_structure(matrix)
    return matrix


def canonical(matrix: Any) -> Any:
    """Copy CSR rows as float64, with sorted columns and no duplicates or stored zeros."""
    matrix = _rows(matrix, 0, matrix.shape[0]).copy()
    matrix.sum_duplicates()  # in the matrix's own dtype, as `toarray` does
    with np.errstate(over="ignore"):
        matrix.data = matrix.data.astype(np.float64, copy=False)
    matrix.eliminate_zeros()
    return matrix


def row_blocks(matrix: Any) -> Iterator[tuple[int, Any]]:
    """Yield the first row and a canonical copy of each block of about BLOCK_CELLS stored values."""
    start, indptr = 0, matrix.indptr
    while start < matrix.shape[0]:
        limit = indptr.dtype.type(min(int(indptr[start]) + BLOCK_CELLS, int(indptr[-1])))
        stop = max(start + 1, int(np.searchsorted(indptr, limit, side="right")) - 1)
        yield start, canonical(_rows(matrix, start, stop))
        start = stop


def entry_rows(matrix: Any) -> np.ndarray:
    """Return the row of each stored value."""
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def _rows(matrix: Any, start: int, stop: int) -> Any:
    from scipy.sparse import csr_array

    indptr = matrix.indptr[start : stop + 1]
    entries = slice(indptr[0], indptr[-1])
    return csr_array(
        (matrix.data[entries], matrix.indices[entries], indptr - indptr[0]),
        shape=(len(indptr) - 1, matrix.shape[1]),
    )


def _check_structure(matrix: Any) -> None:
    """SciPy's compiled routines trust the index arrays, and its own check rewrites them."""
    if matrix.format == "coo":
        sound = all(
            index.shape == matrix.data.shape and _within(index, size)
            for index, size in zip(matrix.coords, matrix.shape, strict=True)
        )
    elif matrix.format in ("csr", "csc", "bsr"):
        sound = _is_sound_compressed(matrix)
    elif matrix.format == "lil":
        sound = list(map(len, matrix.rows)) == list(map(len, matrix.data))
    else:
        return
    if not sound:
        raise ValueError(
            f"X is a malformed {matrix.format.upper()} matrix: its index arrays don't fit its "
            f"values and its shape, {matrix.shape}. Build it again from valid indices."
        )


def _is_sound_compressed(matrix: Any) -> bool:
    block = matrix.blocksize if matrix.format == "bsr" else (1, 1)
    major, minor = matrix.shape[0] // block[0], matrix.shape[1] // block[1]
    if matrix.format == "csc":
        major, minor = minor, major
    indptr, indices = matrix.indptr, matrix.indices
    return bool(
        indptr.shape == (major + 1,)
        and indptr.dtype.kind == "i"
        and indices.shape == matrix.data.shape[:1]
        and indptr[0] == 0
        and indptr[-1] <= len(indices)
        and (indptr[:-1] <= indptr[1:]).all()
        and _within(indices[: indptr[-1]], minor)
    )


def _within(index: np.ndarray, size: int) -> bool:
    if index.dtype.kind != "i":
        return False
    return index.size == 0 or 0 <= int(index.min()) <= int(index.max()) < size

"""SciPy sparse input, read as blocks of CSR rows."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from .arrays import check_real
from .features import BLOCK_CELLS, Features, Raw, check_shape, infinity_error


def is_sparse(X: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return hasattr(sparse, "issparse") and sys.modules["scipy.sparse"].issparse(X)


class SparseFeatures(Features):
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

"""What every kind of X can do: be checked, and be read a block at a time."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

# Consecutive or chosen rows of the input: a 2-D ndarray, a CSR matrix or an in-memory table.
Raw: TypeAlias = Any

# How many cells a scan or a temporary dense block may hold at once.
BLOCK_CELLS = 1 << 20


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

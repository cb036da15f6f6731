"""What the engine asks of every kind of input, and of every encoding."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

# Consecutive or chosen rows of the input: a 2-D ndarray, a CSR matrix or an in-memory table.
Raw: TypeAlias = Any
State: TypeAlias = tuple[dict[str, Any], dict[str, np.ndarray]]

# How many cells a scan or a temporary dense block may hold at once.
BLOCK_CELLS = 1 << 20


class Features(ABC):
    """The rows of X, readable a piece at a time and as often as needed."""

    n_rows: int

    @abstractmethod
    def check(self) -> None:
        """Scan all rows once, and refuse infinity by row and column."""

    @abstractmethod
    def chunks(self, max_rows: int) -> Iterator[Raw]:
        """Yield consecutive pieces of `max_rows` rows; the last, or a stream's, may be shorter."""

    @abstractmethod
    def take(self, rows: np.ndarray) -> Raw:
        """Return the rows at these sorted positions."""


class Encoder(ABC):
    """Turns raw rows into dense floats, by rules learnt from the training rows alone."""

    @property
    @abstractmethod
    def n_features(self) -> int:
        """The number of input columns."""

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """The input columns' names, if the training rows were a table."""
        return None

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of encoded columns."""

    @abstractmethod
    def encode(self, raw: Raw) -> np.ndarray:
        """Return a float64 or float32 matrix, with NaN where a number is missing."""

    @abstractmethod
    def state(self) -> State:
        """Return JSON-safe metadata and numeric arrays, for `encoder_from_state`."""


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

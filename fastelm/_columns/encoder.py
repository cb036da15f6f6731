"""What an encoder is: the first step from raw rows to the matrix Z that networks read."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastelm._data.arrays import as_array, as_floats
from fastelm._data.features import Raw, check_width
from fastelm._data.long_numbers import array_remainders, less_offset
from fastelm._data.records import Records
from fastelm._data.sparse import as_csr, is_sparse
from fastelm._data.tables import Table, is_table
from .categories import CategoryCoding, Match

# For each column of a matrix, the positions of the input columns that it came from.
Origins = list[Sequence[int]]
Matches = dict[int, Match]  # for each categorical input column, by its position


class Watched(NamedTuple):
    """An input column whose new values are compared with those of training."""

    name: str | int  # or its position, if the inputs have no names
    input: int
    column: int  # its first encoded one
    has_range: bool


class LevelShares(NamedTuple):
    shares: np.ndarray  # of the training rows, for each level of a category's coding
    unseen: float  # the share of new rows like them whose level it is expected not to know


class Encoder(ABC):
    """Turns raw rows into dense floats, by rules learnt from the training rows alone."""

    n_features: int  # the number of input columns

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of encoded columns."""

    @abstractmethod
    def origins(self) -> Origins:
        """The inputs behind each encoded column."""

    @abstractmethod
    def encode(self, raw: Raw) -> np.ndarray:
        """Return a float64 or float32 matrix, with NaN where a number is missing."""

    def read(self, raw: Raw) -> tuple[np.ndarray, Matches]:
        """The encoded rows, and the levels that were found on the way."""
        return self.encode(raw), {}

    def extend(self, encoded: np.ndarray, matches: Matches) -> np.ndarray:
        """The encoded rows, from what `base` has read."""
        return encoded

    @property
    def starts(self) -> Sequence[int]:
        """Each input's first encoded column and then the width, if each has columns of its own."""
        return range(self.n_features + 1)

    @property
    def categories(self) -> Mapping[int, CategoryCoding]:
        """By input column."""
        return {}

    @property
    def left_out(self) -> Mapping[str, Any]:
        """The inputs that it doesn't read, by name."""
        return {}

    def watched(self) -> list[Watched]:
        return [Watched(column, column, column, True) for column in range(self.n_features)]

    @property
    def base(self) -> "Encoder":
        """The encoder that reads the input's columns: this one, unless it adds to another."""
        return self

    def with_base(self, base: "Encoder") -> "Encoder":
        return base


@dataclass(frozen=True, eq=False)
class TrainingEncoder:
    """Encodes training rows, as `encoder` does new ones. This base suits one that used no label."""

    encoder: Encoder

    @property
    def level_shares(self) -> Mapping[int, LevelShares]:
        """By input column."""
        return {}

    def encode(self, raw: Raw, cross_folds: np.ndarray) -> np.ndarray:
        """Encode any training rows, each without the labels of its own cross fold."""
        return self.read(raw, cross_folds)[0]

    def read(self, raw: Raw, cross_folds: np.ndarray) -> tuple[np.ndarray, Matches]:
        return self.encoder.read(raw)

    @property
    def informed(self) -> list[int]:
        """The encoded columns that labels inform."""
        return []

    def rescore(
        self, raw: Raw, encoded: np.ndarray, matches: Matches, sets: np.ndarray
    ) -> np.ndarray:
        """The `informed` columns of what `read` gave, from other sources.

        `sets` is (versions, rows), of positions in `Sources.sets`. So is the result, but for a
        last axis of columns.
        """
        return np.empty((*sets.shape, 0))


@dataclass(frozen=True)
class NumericEncoder(Encoder):
    """For input that is all numbers: the numbers themselves."""

    n_features: int
    offsets: tuple[tuple[int, float], ...] = ()  # by column, of whole numbers too long for a float

    @property
    def width(self) -> int:
        return self.n_features

    def origins(self) -> Origins:
        return [(column,) for column in range(self.n_features)]

    def encode(self, raw: Raw) -> np.ndarray:
        numbers = dense_numbers(raw, self.n_features)
        if not self.offsets:
            return numbers
        numbers = numbers.astype(np.float64)
        for at, offset in self.offsets:
            own = numbers[:, at]
            if is_table(raw):
                remainders = (table := Table(raw)).column(table.names[at]).remainders(own)
            else:
                remainders = array_remainders(own if is_sparse(raw) else as_array(raw)[:, at], own)
            own[:] = less_offset(at, own, remainders, offset)
        return numbers


def dense_numbers(raw: Raw, n_columns: int) -> np.ndarray:
    """Read any input's columns by position, as floats."""
    if type(raw) is not np.ndarray or raw.ndim != 2 or raw.dtype.kind != "f":
        if is_table(raw):
            table = Table(raw)
            check_width(len(table.names), n_columns)
            return table.numbers(table.names)
        if isinstance(raw, Records):
            raise TypeError(
                "X is a list of dicts, but the model was fitted without column names. Give each "
                "row as a list of numbers, in the order of training."
            )
        if is_sparse(raw):
            raw = as_csr(raw)
            check_width(raw.shape[1], n_columns)
            return as_floats(raw.toarray())
        raw = as_array(raw)
    check_width(raw.shape[1], n_columns)
    return as_floats(raw)

"""The two steps from raw rows to the matrix Z that networks read: encode, then scale."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastelm._data.arrays import as_array, as_floats
from fastelm._data.features import Raw, check_width
from fastelm._data.sparse import as_csr, is_sparse
from fastelm._data.tables import Table, is_table
from .scaling import Scaler

# For each column of a matrix, the positions of the input columns that it came from.
Origins = list[Sequence[int]]
# For each categorical input column, by its position: each row's level in its coding, or -1.
Positions = dict[int, np.ndarray]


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

    def read(self, raw: Raw) -> tuple[np.ndarray, Positions]:
        """The encoded rows, and the levels that were found on the way."""
        return self.encode(raw), {}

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

    def encode(self, raw: Raw, cross_folds: np.ndarray) -> np.ndarray:
        """Encode any training rows, each without the labels of its own cross fold."""
        return self.read(raw, cross_folds)[0]

    def read(self, raw: Raw, cross_folds: np.ndarray) -> tuple[np.ndarray, Positions]:
        return self.encoder.read(raw)


@dataclass(frozen=True)
class Encoding:
    encoder: Encoder
    scaler: Scaler

    def origins(self) -> Origins:
        """The inputs behind each column of Z. The last, a constant, has none."""
        of_encoded = self.encoder.origins()
        return [*(of_encoded[column] for column in self.scaler.encoded_columns()), ()]

    def transform(self, raw: Raw, rows: np.ndarray | None = None) -> np.ndarray:
        """Z for a block, or for only these rows of it."""
        encoded = self.encoder.encode(raw)
        return self.scaler.scale(encoded if rows is None else encoded[rows])


@dataclass(frozen=True)
class NumericEncoder(Encoder):
    """For input that is all numbers: the numbers themselves."""

    n_features: int

    @property
    def width(self) -> int:
        return self.n_features

    @property
    def starts(self) -> range:
        """Each input's encoded column, and then the width."""
        return range(self.n_features + 1)

    def origins(self) -> Origins:
        return [(column,) for column in range(self.n_features)]

    def encode(self, raw: Raw) -> np.ndarray:
        return dense_numbers(raw, self.n_features)


def dense_numbers(raw: Raw, n_columns: int) -> np.ndarray:
    """Read any input's columns by position, as floats."""
    if type(raw) is not np.ndarray or raw.ndim != 2 or raw.dtype.kind != "f":
        if is_table(raw):
            table = Table(raw)
            check_width(len(table.names), n_columns)
            return table.numbers(table.names)
        if is_sparse(raw):
            raw = as_csr(raw)
            check_width(raw.shape[1], n_columns)
            return as_floats(raw.toarray())
        raw = as_array(raw)
    check_width(raw.shape[1], n_columns)
    return as_floats(raw)

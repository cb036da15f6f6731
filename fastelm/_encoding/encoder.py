"""The two steps from raw rows to the matrix Z that networks read: encode, then scale."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastelm._data.features import Raw

from .scaling import Scaler

# For each column of a matrix, the positions of the input columns that it came from.
Origins = list[Sequence[int]]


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

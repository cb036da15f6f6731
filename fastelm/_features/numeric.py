"""The encoding of input that is all numbers: the numbers themselves."""

from dataclasses import dataclass

import numpy as np

from .arrays import as_floats
from .base import Encoder, Raw, State, check_width


@dataclass(frozen=True)
class NumericEncoder(Encoder):
    n_columns: int

    @property
    def n_features(self) -> int:
        return self.n_columns

    @property
    def width(self) -> int:
        return self.n_columns

    def encode(self, raw: Raw) -> np.ndarray:
        check_width(raw.shape[1], self.n_columns)
        return as_floats(raw)

    def state(self) -> State:
        return {"kind": "numeric", "n_features": self.n_columns}, {}

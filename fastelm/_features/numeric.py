"""The encoding of input that is all numbers: the numbers themselves."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .arrays import as_array, as_floats
from .base import Encoder, Raw, State, check_width
from .sparse import as_csr, is_sparse
from .stored import stored_count
from .tables import Table, is_table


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
        return dense_numbers(raw, self.n_columns)

    def state(self) -> State:
        return {"kind": "numeric", "n_features": self.n_columns}, {}

    @classmethod
    def from_state(cls, meta: dict[str, Any], arrays: dict[str, np.ndarray]) -> "NumericEncoder":
        return cls(stored_count(meta, "n_features", least=1))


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

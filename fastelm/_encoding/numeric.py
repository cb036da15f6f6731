"""The encoding of input that is all numbers: the numbers themselves."""

from dataclasses import dataclass

import numpy as np

from fastelm._data.arrays import as_array, as_floats
from fastelm._data.features import Raw, check_width
from fastelm._data.sparse import as_csr, is_sparse
from fastelm._data.tables import Table, is_table

from .encoder import Encoder, Origins


@dataclass(frozen=True)
class NumericEncoder(Encoder):
    n_features: int

    @property
    def width(self) -> int:
        return self.n_features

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

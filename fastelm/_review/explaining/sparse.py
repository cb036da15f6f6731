"""Wide sparse input, whose walks start at a row of zeros and move its encoded columns."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from fastelm._columns.wide import WideEncoder
from fastelm._data.features import Features
from fastelm._data.sparse import SparseFeatures, canonical, entry_rows


def spread(encoder: WideEncoder, matrix: Any, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pass the encoded columns' contributions on to the inputs that these rows have.

    A column is a sum of terms, one for each entry. Shares in proportion to the terms would be huge
    where they cancel, so that rule fades there, and the rest goes by the terms' squares.
    """
    matrix = canonical(matrix)
    inputs, places = np.unique(matrix.indices.astype(np.int64), return_inverse=True)
    entries, columns, terms = encoder.terms(matrix)
    rows = entry_rows(matrix)[entries]
    cells = rows * encoder.width + columns
    total, squares = (np.bincount(cells, own)[cells] for own in (terms, terms**2))
    shares = (terms * total + terms**2) / np.maximum(total**2 + squares, 1e-300)
    result = np.zeros((len(values), len(inputs), values.shape[2]))
    np.add.at(result, (rows, places[entries]), shares[:, None] * values[rows, columns])
    return inputs, result


def typical_features(encoder: WideEncoder, entries: np.ndarray) -> Features:
    rows, columns = entries[:, :2].T.astype(np.int64)
    shape = rows.max(initial=0) + 1, encoder.n_features
    return SparseFeatures(csr_array((entries[:, 2], (rows, columns)), shape=shape))

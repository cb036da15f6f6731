"""Choose and fit the encoder for each kind of input."""

import numpy as np

from fastelm._data.features import Raw
from fastelm._data.sparse import is_sparse
from fastelm._data.tables import Table, is_table
from .encoder import Encoder, NumericEncoder
from .supervision import supervise
from .table import TableEncoder
from .wide import MAX_DENSE_COLUMNS, WideEncoder


def fit_encoder(
    raw: Raw, codes: np.ndarray, weight: np.ndarray, folds: np.ndarray, *, supervised: bool
) -> tuple[Encoder, np.ndarray]:
    """Learn an encoding from a sample of training rows; return it and the encoded sample.

    `codes` are the rows' classes, `weight` their positive weights, and `folds` their folds or -1.
    `supervised` allows columns informed by the labels. Those are cross-fitted over `folds` in the
    returned sample, which then differs from `encoder.encode(raw)`.
    """
    if is_table(raw):
        return TableEncoder.fit(Table(raw), supervise(codes, weight, folds, supervised))
    if is_sparse(raw) and raw.shape[1] > MAX_DENSE_COLUMNS:
        return WideEncoder.fit(raw, supervise(codes, weight, folds, supervised))
    encoder = NumericEncoder(raw.shape[1])
    return encoder, encoder.encode(raw)

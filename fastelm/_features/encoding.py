"""Choose, fit and restore the encoder for each kind of input."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .base import Encoder, Raw
from .numeric import NumericEncoder
from .sparse import is_sparse
from .stored import require, stored_value
from .table_encoder import TableEncoder
from .tables import Table, is_table
from .targets import make_targets
from .wide import MAX_DENSE_COLUMNS, WideEncoder

_READERS: dict[str, Callable[[dict[str, Any], dict[str, np.ndarray]], Encoder]] = {
    "numeric": NumericEncoder.from_state,
    "table": TableEncoder.from_state,
    "wide": WideEncoder.from_state,
}


def fit_encoder(
    raw: Raw, codes: np.ndarray, weight: np.ndarray, folds: np.ndarray, *, supervised: bool
) -> tuple[Encoder, np.ndarray]:
    """Learn an encoding from a sample of training rows; return it and the encoded sample.

    `codes` are the rows' classes, `weight` their positive weights, and `folds` their folds or -1.
    `supervised` allows columns informed by the labels. Those are cross-fitted over `folds` in the
    returned sample, which then differs from `encoder.encode(raw)`.
    """
    if is_table(raw):
        targets = make_targets(codes, weight, folds)
        return TableEncoder.fit(Table(raw), targets, supervised=supervised)
    if is_sparse(raw) and raw.shape[1] > MAX_DENSE_COLUMNS:
        return WideEncoder.fit(raw, make_targets(codes, weight, folds), supervised=supervised)
    encoder = NumericEncoder(raw.shape[1])
    return encoder, encoder.encode(raw)


def encoder_from_state(meta: dict[str, Any], arrays: dict[str, np.ndarray]) -> Encoder:
    """Rebuild an encoder from its `state()`, or raise ValueError if that is inconsistent."""
    kind = stored_value(meta, "kind", str)
    require(kind in _READERS, "its kind is unknown")
    return _READERS[kind](meta, arrays)

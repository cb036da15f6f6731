"""Choose and fit the encoder for each kind of input."""

import numpy as np

from fastelm._data.arrays import as_floats
from fastelm._data.features import Raw
from fastelm._data.long_numbers import are_merged, array_remainders, find_offset, long_columns
from fastelm._data.sparse import is_sparse
from fastelm._data.tables import Table, is_table
from ..encoder import NumericEncoder, TrainingEncoder
from .categories import FLAGS_FIRST, CategoryStyle
from .passes import Passes, SamplePasses
from .supervision import Supervision
from .table import fit_table
from .wide import MAX_DENSE_COLUMNS, fit_wide


def fit_encoder(
    raw: Raw, labels: Supervision, style: CategoryStyle = FLAGS_FIRST, passes: Passes | None = None
) -> TrainingEncoder:
    """Learn an encoding from a sample, and categories' scores from `passes` if it is given."""
    if is_table(raw):
        return fit_table(Table(raw), labels, style, passes or SamplePasses(raw, labels))
    if is_sparse(raw) and raw.shape[1] > MAX_DENSE_COLUMNS:
        return fit_wide(raw, labels)
    return TrainingEncoder(NumericEncoder(raw.shape[1], _offsets(raw)))


def _offsets(raw: Raw) -> tuple[tuple[int, float], ...]:
    """For the columns of an integer array whose neighbours would be one float."""
    if not isinstance(raw, np.ndarray) or raw.dtype.kind not in "iu":
        return ()
    numbers, offsets = as_floats(raw), []
    for at in long_columns(numbers):
        parts = numbers[:, at], array_remainders(raw[:, at], numbers[:, at])
        if offset := find_offset(*parts):
            offsets.append((at, offset))
            if are_merged(*parts, offset):
                raise ValueError(
                    f"Column {at} of X holds whole numbers too long and too far apart for floats "
                    "to tell neighbours apart. Pass X as a table, where they are categories."
                )
    return tuple(offsets)

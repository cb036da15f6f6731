"""Choose and fit the encoder for each kind of input."""

from fastelm._data.features import Raw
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
    return TrainingEncoder(NumericEncoder(raw.shape[1]))

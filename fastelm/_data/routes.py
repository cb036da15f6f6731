"""Send input down the local route, or Dask's."""

from typing import Any

from .inputs import as_features, is_dask
from .partitions import LocalPartitions, Partitions, check_row_info, local_partitions


def as_partitions(X: Any, y: Any, sample_weight: Any, groups: Any) -> Partitions:
    if is_dask(X):
        from .dask import dask_partitions

        return dask_partitions(X, y, sample_weight, groups)
    return local_partitions(X, y, sample_weight, groups)


def as_scored_partitions(X: Any, y: Any, sample_weight: Any, groups: Any) -> Partitions:
    """For a fitted model. It checks local rows as it reads them, and only the columns it needs."""
    if is_dask(X):
        return as_partitions(X, y, sample_weight, groups)
    features = as_features(X)
    return LocalPartitions(features, check_row_info(features.n_rows, y, sample_weight, groups))

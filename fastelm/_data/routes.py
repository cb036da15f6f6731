"""Send input down the local route, or Dask's."""

from typing import Any

from .inputs import as_features, is_dask
from .partitions import (
    LocalPartitions,
    Partitions,
    ReadY,
    check_row_info,
    local_partitions,
    read_classes,
)


def as_partitions(
    X: Any, y: Any, sample_weight: Any, groups: Any, read_y: ReadY = read_classes
) -> Partitions:
    if is_dask(X):
        from .dask import dask_partitions

        return dask_partitions(X, y, sample_weight, groups, read_y)
    return local_partitions(X, y, sample_weight, groups, read_y)


def as_scored_partitions(
    X: Any, y: Any, sample_weight: Any, groups: Any, read_y: ReadY = read_classes
) -> Partitions:
    """For a fitted model. It checks local rows as it reads them, and only the columns it needs."""
    if is_dask(X):
        return as_partitions(X, y, sample_weight, groups, read_y)
    features = as_features(X)
    info = check_row_info(features.n_rows, y, sample_weight, groups, 0, read_y)
    return LocalPartitions(features, info)

"""Send input down the local route, or Dask's."""

from typing import Any

from fastelm._base.forking import no_fork
from fastelm._data.inputs import as_features, is_dask
from .partitions import (
    LocalPartitions,
    Partitions,
    ReadY,
    check_pairing,
    check_row_info,
    local_partitions,
    read_classes,
)


def as_partitions(
    X: Any, y: Any, sample_weight: Any, groups: Any, read_y: ReadY = read_classes
) -> Partitions:
    check_pairing(X, y=y, sample_weight=sample_weight, groups=groups)
    if is_dask(X):
        with no_fork:
            from .dask import dask_partitions

        return dask_partitions(X, y, sample_weight, groups, read_y)
    return local_partitions(X, y, sample_weight, groups, read_y)


def as_scored_partitions(
    X: Any, y: Any, sample_weight: Any, groups: Any, read_y: ReadY = read_classes
) -> Partitions:
    """For a fitted model. It checks local rows as it reads them, and only the columns it needs."""
    if is_dask(X):
        return as_partitions(X, y, sample_weight, groups, read_y)
    check_pairing(X, y=y, sample_weight=sample_weight, groups=groups)
    features = as_features(X)
    info = check_row_info(features.n_rows, y, sample_weight, groups, 0, read_y)
    return LocalPartitions(features, info)

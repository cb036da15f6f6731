"""Turn the caller's X, y, weights, groups and times into partitions, local or on Dask."""

from typing import Any

import numpy as np

from fastelm._base.errors import NamesParameters, ParameterError, named
from fastelm._base.forking import no_fork
from fastelm._base.pool import Pool
from fastelm._data.tables import as_features, is_dask
from .partitions import (
    LocalPartitions,
    Partitions,
    ReadY,
    check_pairing,
    check_row_info,
    local_partitions,
    read_classes,
)
from .time import read_times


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


def read_rows(
    X: Any, y: Any, weight: Any, groups: Any, time: Any, read_y: ReadY, pool: Pool
) -> tuple[Partitions, np.ndarray | None]:
    """The rows that a fit is given, and their times if they have any."""
    if time is None:
        return as_partitions(X, y, weight, groups, read_y), None
    if groups is not None:
        raise ParameterError(
            f"{named('time')} and {named('groups')} can't both set the splits. Give the first if "
            "new rows come later, or the second if they come from other groups."
        )
    name = time if isinstance(time, str) else None
    try:
        data = as_partitions(X, y, weight, time if name is None else None, read_y)
    except NamesParameters as error:  # the times travel as the rows' groups
        raise type(error)(error.template.replace(named("groups"), named("time"))) from None
    return data.with_groups(None), read_times(data, name, pool)

"""Turn the caller's X, y, weights, groups and times into partitions, local or on Dask."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastelm._base.errors import NamesParameters, ParameterError, named
from fastelm._base.forking import no_fork
from fastelm._base.pool import Pool
from fastelm._data.row_identity import without_columns
from fastelm._data.tables import Table, as_features, as_table, find_column, is_dask
from .partitions import (
    LocalPartitions,
    Partitions,
    PerRow,
    ReadY,
    check_pairing,
    check_row_info,
    local_partitions,
    read_classes,
)
from .time import read_times


def as_partitions(X: Any, given: PerRow, read_y: ReadY = read_classes) -> Partitions:
    check_pairing(X, **given._asdict())
    if is_dask(X):
        with no_fork:
            from .dask import dask_partitions

        return dask_partitions(X, given, read_y)
    return local_partitions(X, given, read_y)


def as_scored_partitions(X: Any, given: PerRow, read_y: ReadY = read_classes) -> Partitions:
    """For a fitted model. It checks local rows as it reads them, and only the columns it needs."""
    given = given._replace(exposure=per_row_values(X, given.exposure, "exposure"))
    if is_dask(X):
        return as_partitions(X, given, read_y)
    check_pairing(X, **given._asdict())
    features = as_features(X)
    return LocalPartitions(features, check_row_info(features.n_rows, 0, *given, read_y=read_y))


def read_rows(
    X: Any, given: PerRow, time: Any, read_y: ReadY, pool: Pool
) -> tuple[Partitions, np.ndarray | None]:
    """The rows that a fit is given, and their times if they have any."""
    if isinstance(name := given.exposure, str):  # which is then no feature
        given = given._replace(exposure=per_row_values(X, name, "exposure"))
        X = X.drop(columns=name) if is_dask(X) else without_columns(X, (name,))
    if time is None:
        return _as_unrepeated(as_partitions(X, given, read_y), given), None
    if given.groups is not None:
        raise ParameterError(
            f"{named('time')} and {named('groups')} can't both set the splits. Give the first if "
            "new rows come later, or the second if they come from other groups."
        )
    name = time if isinstance(time, str) else None
    try:
        data = as_partitions(X, given._replace(groups=time if name is None else None), read_y)
    except NamesParameters as error:  # the times travel as the rows' groups
        raise type(error)(error.template.replace(named("groups"), named("time"))) from None
    return _as_unrepeated(data, given).with_groups(None), read_times(data, name, pool)


def _as_unrepeated(data: Partitions, given: PerRow) -> Partitions:
    """A whole weight counts as so many rows, but 365 days of exposure are still one customer.

    So the weights get a trace more of the exposure, which leaves none whole unless that is 1.
    """
    if given.exposure is None:
        return data
    return data.annotate("weight", lambda info: info.weight * info.exposure**1e-7)


def column_names(X: Any) -> Sequence[str]:
    if is_dask(X):
        return [*map(str, getattr(X, "columns", ()))]
    as_features(X)  # which names what is wrong with X itself
    return table.names if (table := as_table(X)) else ()


def per_row_values(X: Any, given: Any, parameter: str) -> Any:
    """The column of X that `given` names, if it is text; and otherwise `given`."""
    if not isinstance(given, str):
        return given
    position = find_column(column_names(X), given, named(parameter))
    if isinstance(table := None if is_dask(X) else as_table(X), Table):
        return table.frame.get_column(given).to_native()
    return table.column(given).values() if table else X[X.columns[position]]

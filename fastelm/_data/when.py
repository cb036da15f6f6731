"""Read when each row came, as numbers that sort: from a column of X, or from values of its own."""

import operator
from functools import partial

import numpy as np

from fastelm._base.errors import ParameterError, named
from fastelm._base.pool import Pool
from .features import Features
from .inputs import as_table
from .partitions import Partitions, RowInfo
from .records import Records
from .splits import collect
from .tables import list_names
from .times import Times

_READ_ROWS = 1 << 17
_TIME = named("time")


def read_times(data: Partitions, name: str | None, pool: Pool) -> np.ndarray:
    """From the column of X with this name, or else from the values that stand as the groups."""
    if name is None:
        values = collect(data, "groups")
    else:
        parts = data.reduce(partial(_read_column, name), operator.add, pool)
        values = np.concatenate([np.empty(0), *parts])
    times = _as_numbers(name or "time", values)
    counts = np.concatenate(data.survey(lambda info: info.weights(slice(None)) > 0))
    if (is_missing := ~np.isfinite(times) & counts).any():
        problem = f"has no value at row {is_missing.argmax()}. Give every row a time"
        raise ParameterError(f"{_TIME} {problem}.")
    return times


def _read_column(name: str, features: Features, info: RowInfo, pool: Pool) -> list[np.ndarray]:
    """Text stays text, since it may take all the rows to show how its dates are written."""
    parts = []
    for raw in features.blocks(_READ_ROWS):
        if (table := as_table(raw)) is None:
            problem = f"is {name!r}, but X has no column names. Give a value for each row"
            raise ParameterError(f"{_TIME} {problem}.")
        if name not in table.names:
            problem = f"is {name!r}, but the columns of X are {list_names(table.names)}"
            raise ParameterError(f"{_TIME} {problem}.")
        if (times := (column := table.column(name)).times) is not None:
            parts.append(_seconds(times))
        else:
            parts.append(column.numbers() if column.kind() == "number" else column.values())
    return parts


def _as_numbers(name: str, values: np.ndarray) -> np.ndarray:
    if values.dtype.kind in "mM":
        return np.where(np.isnat(values), np.nan, values.view(np.int64))
    if values.dtype.kind in "fiub":
        return values.astype(np.float64)
    # A pandas period counts from its start.
    column = Records([{name: getattr(own, "start_time", own)} for own in values]).column(name)
    if found := column.find_times():
        return _seconds(found[0])
    try:
        return column.numbers()
    except ValueError:
        example = next(value for value in values.tolist() if isinstance(value, str))
        problem = f"must hold dates or numbers, not text such as {example[:40]!r}"
        raise ParameterError(f"{_TIME} {problem}.") from None


def _seconds(times: Times) -> np.ndarray:
    if times.kind == "time":
        raise ParameterError(f"{_TIME} holds times of day, which don't say which row came first.")
    return times.seconds + times.fraction

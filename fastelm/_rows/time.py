"""When each row came: from `time=`, or else from the clock, a date column that seems to say so.

Each of a clock's periods is kept in one fold. Rows of one day share its weather, its outages and
its customers. With some of them in training and some in validation, memorising the day would look
like learning, and later rows would show it up.
"""

import operator
from functools import partial
from typing import NamedTuple

import numpy as np

from fastelm._base.errors import ParameterError, named
from fastelm._base.pool import Pool
from fastelm._data.arrays import Features, Raw
from fastelm._data.columns import ListColumn
from fastelm._data.tables import Table, as_table, is_table, list_names
from fastelm._data.times import DAY, Times
from .census import Census
from .partitions import Partitions, RowInfo
from .sample import Sample
from .splits import collect, count_groups

_READ_ROWS = 1 << 17
_TIME = named("time")

_PERIODS_A_FOLD = 4
_STRETCHES, _STEPS = 8, 6  # dates are cut into stretches of equal weight, and those into steps
_ORDERED_SHARE = 0.8  # of the changes from one row to the next, that go the same way
_LEAST_SHOCKS = 2.0  # an F ratio that chance passes once in thousands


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
    column = ListColumn(name, [getattr(own, "start_time", own) for own in values])
    if found := column.found_times:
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
    return times.total_seconds


class Clock(NamedTuple):
    name: str
    format: str | None  # of its text
    seconds: np.ndarray  # of the sample's rows; NaN for a gap


def find_clock(raw: Raw, sample: Sample) -> Clock | None:
    """The date column that most looks like when the rows came, if any does.

    The signs are that the rows are in its order; that y moves from week to week by more than
    chance; and that it has times of day. A date of birth or of expiry shows none of them.
    """
    if not is_table(raw):
        return None
    table, found = Table(raw), []
    plain, outcomes = table.plain_pandas_names(), sample.targets[:, :1]
    if not outcomes.size:
        outcomes = (sample.codes == np.bincount(sample.codes).argmin())[:, None]
    for column in (table.column(name) for name in table.names if name not in plain):
        if column.is_categorical() or (read := column.found_times) is None:
            continue
        times, format = read
        is_known = ~np.isnan(seconds := times.total_seconds)
        known = seconds[is_known]
        if times.kind != "datetime" or is_known.mean() < 0.5 or len(np.unique(known)) < _STRETCHES:
            continue
        changes = np.sign(np.diff(known))
        is_ordered = abs(changes.sum()) > (2 * _ORDERED_SHARE - 1) * np.count_nonzero(changes)
        _, shocks = trend_and_shocks(known, outcomes[is_known], np.ones(len(known)))
        has_hours = len(np.unique(known % DAY)) > 2  # two are midnight in summer and in winter
        if any(signs := (is_ordered, shocks * (shocks > _LEAST_SHOCKS), has_hours)):
            found.append(((*signs, np.median(known)), Clock(column.name, format, seconds)))
    return max(found, key=operator.itemgetter(0))[1] if found else None


def trend_and_shocks(
    times: np.ndarray, outcomes: np.ndarray, counts: np.ndarray
) -> tuple[float, float]:
    """The `f_ratios` of long stretches of time, and of their steps."""
    steps = _ends(times, counts, _STRETCHES * _STEPS).searchsorted(times)
    return f_ratios(steps // _STEPS, steps, outcomes, counts)


def f_ratios(
    bins: np.ndarray, cells: np.ndarray, outcomes: np.ndarray, counts: np.ndarray
) -> tuple[float, float]:
    """How much more some outcome varies between bins than between the cells of one bin; and how
    much more between those cells than between rows. Both are about 1 by chance."""
    centred = outcomes - np.average(outcomes, axis=0, weights=counts)
    of_bins, of_cells = (counts @ bin_means(b, centred, counts)[b] ** 2 for b in (bins, cells))
    n_bins, n_cells = len(np.unique(bins)), len(np.unique(cells))
    of_rows = np.average(centred**2, axis=0, weights=counts).clip(1e-12)
    within = np.maximum(of_rows, (of_cells - of_bins) / max(1, n_cells - n_bins))
    return float((of_bins / max(1, n_bins - 1) / within).max()), float((within / of_rows).max())


def bin_means(bins: np.ndarray, outcomes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """As (bins, outcomes)."""
    sums = np.column_stack([np.bincount(bins, counts * own) for own in outcomes.T])
    return sums / np.bincount(bins, counts).clip(1e-300)[:, None]


def _ends(values: np.ndarray, weight: np.ndarray, n_parts: int) -> np.ndarray:
    """The last value of each part of about equal weight, but for the last part."""
    shares = np.arange(1, n_parts) / n_parts
    return np.quantile(values, shares, weights=weight, method="inverted_cdf")


def group_by_period(
    data: Partitions, census: Census, clock: Clock, sample: Sample, n_folds: int, pool: Pool
) -> Partitions | None:
    """The rows, with periods of about equal size as their groups.

    None if some class is in too few periods to be in every fold.
    """
    is_known = ~np.isnan(clock.seconds)
    ends = _ends(clock.seconds[is_known], sample.weight[is_known], _PERIODS_A_FOLD * n_folds)
    periods = data.reduce(partial(_periods, clock.name, clock.format, ends), operator.add, pool)
    grouped = data.with_groups(np.concatenate(periods))
    counts = count_groups(grouped, len(census.classes))[1]
    return grouped if np.count_nonzero(counts, axis=0).min() >= n_folds else None


def _periods(
    name: str, format: str | None, ends: np.ndarray, features: Features, info: RowInfo, pool: Pool
) -> list[np.ndarray]:
    """Rows without a date are dealt among the periods."""
    periods = (info.places % len(ends)).astype(np.int32)
    for span, raw in features.placed_blocks(_READ_ROWS):
        if (times := Table(raw).column(name).times_written_as(format)) is not None:
            found = ends.searchsorted(times.total_seconds)
            np.copyto(periods[span], found, where=~times.is_missing)
    return [periods]

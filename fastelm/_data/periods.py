"""Find the column that says when each row came, and keep each period of it in one fold.

Rows of one day share its weather, its outages and its customers. With some of them in training and
some in validation, memorising the day would look like learning, and later rows would show it up.
"""

import operator
from functools import partial

import numpy as np

from fastelm._base.pool import Pool
from .classes import Census
from .features import Features, Raw
from .folds import count_groups
from .partitions import Partitions, RowInfo
from .sample import Sample
from .tables import Table, is_table
from .zones import DAY

_PERIODS_A_FOLD = 4
_READ_ROWS = 1 << 17
_GENERATION = 25 * 365 * DAY  # adults' dates of birth span more than this, and few logs do


def quantiles(values: np.ndarray, weight: np.ndarray, n_parts: int) -> np.ndarray:
    """The last value of each part of about equal weight, but for the last part."""
    shares = np.arange(1, n_parts) / n_parts
    return np.quantile(values, shares, weights=weight, method="inverted_cdf")


def spans_generations(seconds: np.ndarray, weight: np.ndarray) -> bool:
    """Whether these dates look like a fact about each row, and not like when it came."""
    return bool(np.ptp(quantiles(seconds, weight, 20)) > _GENERATION)


def group_by_period(
    data: Partitions, census: Census, raw: Raw, sample: Sample, n_folds: int, pool: Pool
) -> Partitions | None:
    """The rows with periods of about equal size as their groups. `raw` is the sample's rows.

    None if there is no date column, or if some class is in too few periods to be in every fold.
    """
    if not is_table(raw) or not (dates := _event_dates(Table(raw), sample.weight)):
        return None
    name, format, seconds = max(dates, key=lambda column: np.nanmedian(column[2]))
    is_known = ~np.isnan(seconds)
    starts = quantiles(seconds[is_known], sample.weight[is_known], _PERIODS_A_FOLD * n_folds)
    periods = data.reduce(partial(_periods, name, format, starts), operator.add, pool)
    grouped = data.with_groups(np.concatenate(periods))
    counts = count_groups(grouped, len(census.classes))[1]
    is_enough = len(counts) >= 2 * n_folds and np.count_nonzero(counts, axis=0).min() >= n_folds
    return grouped if is_enough else None


def _event_dates(table: Table, weight: np.ndarray) -> list[tuple[str, str | None, np.ndarray]]:
    """The name, text format and seconds of each column that may say when most rows came."""
    plain, columns = table.plain_pandas_names(), []
    for column in (table.column(name) for name in table.names if name not in plain):
        if column.is_categorical() or (found := column.find_times()) is None:
            continue
        times, format = found
        is_known = ~np.isnan(seconds := times.seconds + times.fraction)
        is_full = times.kind == "datetime" and is_known.mean() > 0.5
        if is_full and not spans_generations(seconds[is_known], weight[is_known]):
            columns.append((column.name, format, seconds))
    return columns


def _periods(
    name: str, format: str | None, starts: np.ndarray, features: Features, info: RowInfo, pool: Pool
) -> list[np.ndarray]:
    """Rows without a date are dealt among the periods."""
    periods = (info.places % len(starts)).astype(np.int32)
    for span, raw in features.placed_blocks(_READ_ROWS):
        if (times := Table(raw).column(name).times_written_as(format)) is not None:
            found = starts.searchsorted(times.seconds + times.fraction)
            np.copyto(periods[span], found, where=~np.isnan(times.fraction))
    return [periods]

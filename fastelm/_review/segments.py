"""Split rows by a segment, or by the period of a date."""

from collections.abc import Iterable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from fastelm._base.errors import ParameterError, named
from fastelm._base.forking import no_fork
from fastelm._base.labels import is_missing, sorted_objects
from fastelm._data.columns import Column
from fastelm._data.spelling import declared_order
from fastelm._data.tables import is_dask
from fastelm._data.times import date_reader, local_times, object_times
from fastelm._rows.partitions import Partitions, RowInfo
from fastelm._rows.reading import per_row_values

_MOST_SEGMENTS = 10_000
_MOST_CELLS = 20_000_000  # numbers that are kept, over all the segments
_BY, _PERIOD = named("by"), named("period")
_UNITS = {"day": "D", "week": "D", "month": "M", "quarter": "M", "year": "Y"}


def segment_values(X: Any, by: Any) -> tuple[Any, list[Any]]:
    """A value for each row, from `by` or the column of X that it names, and any declared order."""
    if isinstance(by, str | int):
        by = per_row_values(X, str(by), "by")
    if by is None or is_dask(by):
        return by, []
    with no_fork:
        import narwhals.stable.v2 as nw

        series = nw.from_native(by, series_only=True, pass_through=True)
    if not isinstance(series, nw.Series):
        return by, []
    # As an array, a column would lose its time zone, and its nulls would be refused.
    return Column("by", series).values(), declared_order(by)


class Segments(NamedTuple):
    keys: list[Any]  # in order, with None last for the rows that have no value
    period: str | None

    @classmethod
    def find(
        cls, data: Partitions, period: str | None, order: list[Any], n_cells: int
    ) -> "Segments":
        """Each will take `n_cells` numbers, such as those of a confusion matrix."""
        found = {key for own in data.survey(partial(_keys, period)) for key in own}
        if len(found) > (most := min(_MOST_SEGMENTS, _MOST_CELLS // n_cells)):
            advice = "" if period else f" If they are dates, give a {_PERIOD}."
            problem = f"has {len(found):,} different values, and the limit is {most:,}"
            raise ParameterError(f"{_BY} {problem}.{advice}")
        ranks = {str(level): rank for rank, level in enumerate(order)}
        keys = sorted(sorted_objects(found - {None}), key=lambda key: ranks.get(str(key), 0))
        return cls([*keys, *found & {None}], period)

    def number(self, values: Any) -> np.ndarray:
        """Each row's position in `keys`."""
        codes, own = factorize(values, self.period)
        positions = {key: position for position, key in enumerate(self.keys)}
        return np.array([positions[key] for key in own], np.int64)[codes]


def _keys(period: str | None, info: RowInfo) -> list[Any]:
    assert info.groups is not None
    return factorize(info.groups, period)[1]


def factorize(values: np.ndarray, period: str | None) -> tuple[np.ndarray, list[Any]]:
    if period is not None:
        starts, codes = np.unique(_period_starts(values, period), return_inverse=True)
        return codes, [None if np.isnat(start) else _name(start, period) for start in starts]
    if values.dtype != object:
        if values.dtype.kind in "mM" and np.datetime_data(values.dtype)[0] == "ns":
            values = values.astype(f"{values.dtype.kind}8[us]")  # or its keys would be integers
        distinct, codes = np.unique(values, return_inverse=True)
        return codes, _with_gaps(distinct.tolist())
    seen: dict[Any, int] = {}
    try:
        positions = [seen.setdefault(value, len(seen)) for value in values]
    except TypeError as error:
        raise ParameterError(f"{_BY} must hold plain values: {error}.") from None
    return np.array(positions, np.intp), _with_gaps(seen)


def _with_gaps(values: Iterable[Any]) -> list[Any]:
    return [None if is_missing(value) else value for value in values]


def _period_starts(values: np.ndarray, period: str) -> np.ndarray:
    if values.dtype.kind in "OU":
        missing = np.array([is_missing(value) for value in values], bool)
        if missing.all():
            values = np.full(len(values), "NaT", "datetime64[D]")
        elif times := object_times("by", _with_parsed_text(values), missing):
            values = local_times(times)
    if values.dtype.kind != "M":
        raise ParameterError(f"{_PERIOD} needs dates in {_BY}, or text in ISO 8601. Parse them.")
    starts = values.astype(f"datetime64[{_UNITS[period]}]")
    numbers = starts.view(np.int64)
    if period == "week":  # day 0 was a Thursday, and a week starts on Monday
        return starts - (numbers + 3) % 7
    return starts - numbers % 3 if period == "quarter" else starts


def _with_parsed_text(values: np.ndarray) -> np.ndarray:
    read = cache(date_reader(None))
    try:
        return np.fromiter((read(v) if isinstance(v, str) else v for v in values), object)
    except ValueError:
        return values


def _name(start: np.datetime64, period: str) -> str:
    if period == "quarter":
        return f"{start.astype('datetime64[Y]')}-Q{start.astype(np.int64) % 12 // 3 + 1}"
    return str(start)

"""Read a column of dates, times of day or durations, the same way in every library and unit."""

import datetime as dt
from typing import Any, Literal, NamedTuple

import numpy as np

from .zones import DAY, utc_offsets, zone_name

TimeKind = Literal["datetime", "time", "duration"]  # a date is a datetime at midnight
TIME_TYPES = dt.date, dt.time, dt.timedelta, np.datetime64, np.timedelta64
KIND_NAMES: dict[TimeKind, str] = {
    "datetime": "dates",
    "time": "times of day",
    "duration": "durations",
}
_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_EPOCH_ORDINAL = dt.date(1970, 1, 1).toordinal()


class Times(NamedTuple):
    """Whole seconds and their fractions are kept apart, so that no unit overflows or is rounded."""

    kind: TimeKind
    seconds: np.ndarray  # int64, rounded down: since 1970, since midnight, or in all
    fraction: np.ndarray  # from 0 to 1, or NaN where the value is missing
    zone: str | None = None  # if there is one, the seconds are in UTC


def local_times(times: Times) -> np.ndarray:
    """As NumPy's times, to the microsecond, on the clocks of their own zone."""
    seconds = times.seconds + (utc_offsets(times.zone, times.seconds) if times.zone else 0)
    ticks = seconds * 10**6 + (np.nan_to_num(times.fraction) * 1e6).round().astype(np.int64)
    values = ticks.view("M8[us]" if times.kind == "datetime" else "m8[us]")
    values[np.isnan(times.fraction)] = "NaT"
    return values


def pandas_times(series: Any) -> Times | None:
    """None, here and in the next two, if the column's type is not one of time."""
    import pandas as pd

    if isinstance(series.dtype, pd.PeriodDtype):
        series = series.dt.start_time
    if series.dtype.kind not in "Mm":
        return None
    zone = getattr(series.dtype, "tz", None)
    values = (series if zone is None else series.dt.tz_convert(None)).to_numpy()
    kind: TimeKind = "datetime" if values.dtype.kind == "M" else "duration"
    unit, name = np.datetime_data(values.dtype)[0], None if zone is None else zone_name(zone)
    return _from_ticks(kind, values.view(np.int64), np.isnat(values), unit, name)


def polars_times(series: Any) -> Times | None:
    import polars as pl

    dtype = series.dtype
    if not dtype.is_temporal():
        return None
    kind: TimeKind = "duration" if dtype == pl.Duration else "datetime"
    kind = "time" if dtype == pl.Time else kind
    unit = "day" if dtype == pl.Date else getattr(dtype, "time_unit", "ns")
    series = series.alias("ticks")  # Polars reads some names as patterns
    ticks, missing = series.to_physical().fill_null(0).to_numpy(), series.is_null().to_numpy()
    return _from_ticks(kind, ticks, missing, unit, getattr(dtype, "time_zone", None))


def arrow_times(column: Any) -> Times | None:
    import pyarrow as pa

    dtype = column.type
    if not pa.types.is_temporal(dtype) or pa.types.is_interval(dtype):
        return None
    kind: TimeKind = "duration" if pa.types.is_duration(dtype) else "datetime"
    kind = "time" if pa.types.is_time(dtype) else kind
    unit = "day" if pa.types.is_date32(dtype) else getattr(dtype, "unit", "ms")
    ticks = column.cast(f"int{dtype.bit_width}").fill_null(0).to_numpy()
    return _from_ticks(kind, ticks, column.is_null().to_numpy(), unit, getattr(dtype, "tz", None))


def object_times(name: str, values: np.ndarray, missing: np.ndarray) -> Times | None:
    """Read Python objects, unless the first that is present is not a date, time or duration."""
    if missing.all() or not isinstance(values[int(missing.argmin())], TIME_TYPES):
        return None
    rows = np.flatnonzero(~missing)
    present = list(map(_as_python, values[rows]))
    first, (kind, has_zone) = present[0], _form(present[0])
    for value in present:
        if (form := _form(value)) != (kind, has_zone):
            problem = "values with and without a time zone" if form[0] == kind else "kinds of value"
            raise TypeError(
                f"Column {name!r} of X mixes {problem}, such as {first!r:.80} and {value!r:.80}. "
                "Convert them all to one type (None marks a missing value), or drop it."
            )
    if kind is None:
        raise ValueError(f"Column {name!r} of X holds NumPy times beyond Python's range.")
    if kind == "time" and has_zone:
        raise TypeError(
            f"Column {name!r} of X holds times of day with a time zone, whose offset depends on "
            "the date. Make them datetimes, or remove the zone."
        )
    seconds, fraction = np.zeros(len(missing), np.int64), np.full(len(missing), np.nan)
    seconds[rows], nanoseconds = np.array(list(map(_seconds_and_nanoseconds, present))).T
    fraction[rows] = nanoseconds / 10**9
    if not has_zone:
        return Times(kind, seconds, fraction)
    zones = set(map(zone_name, {id(value.tzinfo): value.tzinfo for value in present}.values()))
    return Times(kind, seconds, fraction, zones.pop() if len(zones) == 1 else "UTC")


def _from_ticks(
    kind: TimeKind, ticks: np.ndarray, missing: np.ndarray, unit: str, zone: str | None
) -> Times:
    ticks = np.where(missing, 0, ticks).astype(np.int64, copy=False)
    ticks, a_second = (ticks * DAY, 1) if unit == "day" else (ticks, _TICKS_A_SECOND[unit])
    seconds, rest = np.divmod(ticks, a_second)
    return Times(kind, seconds, np.where(missing, np.nan, rest / a_second), zone or None)


def _as_python(value: Any) -> Any:
    if isinstance(value, np.datetime64 | np.timedelta64):
        return value.astype(f"{value.dtype.kind}8[us]").item()
    return value


def _form(value: Any) -> tuple[TimeKind | None, bool]:
    """The value's kind, and whether it has a zone."""
    has_zone = getattr(value, "tzinfo", None) is not None
    if isinstance(value, dt.date):
        return "datetime", has_zone
    if isinstance(value, dt.time):
        return "time", has_zone
    return "duration" if isinstance(value, dt.timedelta) else None, False


def _seconds_and_nanoseconds(value: Any) -> tuple[int, int]:
    """Only pandas' own subclasses have nanoseconds."""
    if isinstance(value, dt.timedelta):
        nanoseconds = value.microseconds * 1000 + getattr(value, "nanoseconds", 0)
        return value.days * DAY + value.seconds, nanoseconds
    seconds = (value.toordinal() - _EPOCH_ORDINAL) * DAY if isinstance(value, dt.date) else 0
    if not isinstance(value, dt.datetime | dt.time):
        return seconds, 0
    seconds += value.hour * 3600 + value.minute * 60 + value.second
    if offset := value.utcoffset():
        seconds -= int(offset.total_seconds())
    return seconds, value.microsecond * 1000 + getattr(value, "nanosecond", 0)

"""Read dates, times of day and durations, the same way from every library, unit, zone and text.

A zone's offsets always come from `zoneinfo`, because the table libraries disagree: Arrow, for one,
knows no summer time after 2037. Text is in ISO 8601 or in a strptime format. The order of day and
month is never guessed: the values must prove it.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import cache, lru_cache
from itertools import islice
from typing import Any, Literal, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from fastelm._base.errors import UnclearColumn

TimeKind = Literal["datetime", "time", "duration"]  # a date is a datetime at midnight
Formats = tuple[str | None, ...]  # of text; None is ISO 8601
TIME_TYPES = date, time, timedelta, np.datetime64, np.timedelta64
KIND_NAMES: dict[TimeKind, str] = {
    "datetime": "dates",
    "time": "times of day",
    "duration": "durations",
}
_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_EPOCH_ORDINAL = date(1970, 1, 1).toordinal()

DAY = 86_400  # seconds
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Python can't convert an instant outside the years 1 to 9999, so the nearest one stands in.
_FIRST, _LAST = -719_160 * DAY, 2_932_894 * DAY
_SPAN = 512 * DAY  # clock changes are found, and cached, for this long a time at once
_ZONE_FILE = re.compile(r"tzfile\('(?:.*zoneinfo/|(?!/))(.+)'\)")  # how dateutil shows a zone

_OFFSET = r"( ?(Z|UTC|[+-]\d\d(:?\d\d){0,2}))?"
# `fromisoformat` alone is too lenient: it finds a date in 1701011201234, and takes the offset
# of 2024-01-02+01:00 for a time.
_ISO = re.compile(
    rf"(\d{{4}}-?\d\d-?\d\d([Tt ]\d\d(:?\d\d(:?\d\d([.,]\d+)?)?)?{_OFFSET})?)"
    r"|(?P<time>\d\d:\d\d(:\d\d([.,]\d+)?)?)"
)
# No two fields are equal, none is strptime's default, and the hour is past noon.
_PROBE = datetime(2013, 11, 22, 17, 48, 39, tzinfo=UTC)
_MONTH = r"(?P<month>(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]{0,6})"
# Each shape of date, and its readings. In those, "_" is its separator and %b its month's name.
_DATES = {
    r"\d{4}(?P<mark>[-/.])\d\d?(?P=mark)\d\d?": ("%Y_%m_%d",),
    r"\d\d?(?P<mark>[-/.])\d\d?(?P=mark)\d{4}": ("%d_%m_%Y", "%m_%d_%Y"),
    r"\d\d?/\d\d?/\d\d": ("%d/%m/%y", "%m/%d/%y", "%y/%m/%d"),
    r"\d\d(?P<mark>[-.])\d\d(?P=mark)\d\d": ("%d_%m_%y", "%m_%d_%y", "%y_%m_%d"),
    rf"\d\d?(?P<mark>[-/ ]?){_MONTH}(?P=mark)\d{{4}}": ("%d_%b_%Y",),
    rf"\d\d?(?P<mark>[-/ ]){_MONTH}(?P=mark)\d\d": ("%d_%b_%y",),
    rf"{_MONTH} \d\d?(?P<mark>,? )\d{{4}}": ("%b %d_%Y",),
    rf"{_MONTH}(?P<mark>[- ])\d{{4}}": ("%b_%Y",),
    r"(19|20)\d\d(?P<mark>[-/])\d\d": ("%Y_%m",),
    r"": ("",),
}
_CLOCK = (
    r"((?P<lead>^|T|,? )(?P<clock>\d\d?:\d\d)(?P<second>:\d\d(?P<fraction>\.\d+)?)?"
    r"(?P<noon> ?[AaPp][Mm])?(?P<offset> ?(Z|[+-]\d\d:?\d\d))?)?"
)
_MAY_BE_DATE = re.compile(r"\w+[-/.: ]\w|\d\d?[A-Za-z]{3}\d")  # a quick first test
# %y means 1969 to 2068. Years near both ends, as in dates of birth, lie on both sides of that cut.
_MOST_SHORT_YEARS = 80
_PROBED = 50  # distinct values, whose commonest shape is the column's


class Times(NamedTuple):
    """Whole seconds and their fractions are kept apart, so that no unit overflows or is rounded."""

    kind: TimeKind
    seconds: np.ndarray  # int64, rounded down: since 1970, since midnight, or in all
    fraction: np.ndarray  # from 0 to 1, or NaN where the value is missing
    zone: str | None = None  # if there is one, the seconds are in UTC

    @property
    def total_seconds(self) -> np.ndarray:
        """As floats, with NaN where the value is missing."""
        return self.seconds + self.fraction

    @property
    def is_missing(self) -> np.ndarray:
        return np.isnan(self.fraction)


def local_times(times: Times) -> np.ndarray:
    """As NumPy's times, to the microsecond, on the clocks of their own zone."""
    seconds = times.seconds + (utc_offsets(times.zone, times.seconds) if times.zone else 0)
    ticks = seconds * 10**6 + (np.nan_to_num(times.fraction) * 1e6).round().astype(np.int64)
    values = ticks.view("M8[us]" if times.kind == "datetime" else "m8[us]")
    values[times.is_missing] = "NaT"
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


def read_instant(value: Any, zone: str | None) -> tuple[int, float, datetime] | None:
    """One date's seconds and fraction, as in `Times`, and its time on the zone's clocks.

    None for any other value, and for a date that has a zone where `zone` is None, or the reverse.
    """
    if _form(value) == ("datetime", zone is not None) and value == value:
        seconds, nanoseconds = _seconds_and_nanoseconds(value)
        with suppress(OverflowError):
            instant = (_EPOCH + timedelta(0, seconds)).astimezone(find_zone(zone or "UTC"))
            return seconds, nanoseconds / 10**9, instant
    return None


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
    if isinstance(value, date):
        return "datetime", has_zone
    if isinstance(value, time):
        return "time", has_zone
    return "duration" if isinstance(value, timedelta) else None, False


def _seconds_and_nanoseconds(value: Any) -> tuple[int, int]:
    """Only pandas' own subclasses have nanoseconds."""
    if isinstance(value, timedelta):
        nanoseconds = value.microseconds * 1000 + getattr(value, "nanoseconds", 0)
        return value.days * DAY + value.seconds, nanoseconds
    seconds = (value.toordinal() - _EPOCH_ORDINAL) * DAY if isinstance(value, date) else 0
    if not isinstance(value, datetime | time):
        return seconds, 0
    seconds += value.hour * 3600 + value.minute * 60 + value.second
    if offset := value.utcoffset():
        seconds -= int(offset.total_seconds())
    return seconds, value.microsecond * 1000 + getattr(value, "nanosecond", 0)


def zone_name(zone: tzinfo) -> str:
    """Such as "Europe/Paris" or "+01:00". A zone that has no such name counts as "UTC"."""
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):  # zoneinfo, or pytz
        return name
    if file := _ZONE_FILE.fullmatch(repr(zone)):
        return file[1]
    minutes = round((zone.utcoffset(None) or timedelta()).total_seconds() / 60)
    hours, rest = divmod(abs(minutes), 60)
    return f"{'-' if minutes < 0 else '+'}{hours:02}:{rest:02}" if minutes else "UTC"


@lru_cache(maxsize=1024)
def find_zone(name: str) -> tzinfo:
    if name == "UTC":  # which must work on a machine without a zone database too
        return UTC
    try:
        is_offset = name.startswith(("+", "-"))
        return (datetime.strptime(name, "%z").tzinfo or UTC) if is_offset else ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(
            f"the time zone {name[:60]!r} is unknown here; if it is real, install or upgrade tzdata"
        ) from None


def utc_offsets(name: str, seconds: np.ndarray) -> np.ndarray:
    """How many seconds the zone's clocks are ahead of UTC, at these seconds since 1970 in UTC."""
    if not len(seconds):
        return np.zeros(0, np.int64)
    seconds = seconds.clip(_FIRST, _LAST)
    starts, offsets = _in_spans(name, np.unique(seconds // _SPAN).tolist())
    return offsets[starts.searchsorted(seconds, "right") - 1]


def clock_changes(name: str, first: int, last: int) -> tuple[np.ndarray, np.ndarray]:
    """The seconds in about this range at which a zone's offset changes; and its offsets in turn."""
    starts, offsets = _in_spans(name, range(first // _SPAN, last // _SPAN + 1))
    changed = np.flatnonzero(np.diff(offsets)) + 1
    return starts[changed], offsets[np.append(0, changed)]


def _in_spans(name: str, spans: Iterable[int]) -> np.ndarray:
    return np.array([change for span in spans for change in _changes(name, span)]).T


@lru_cache(maxsize=8192)
def _changes(name: str, span: int) -> list[tuple[int, int]]:
    """The span's first second and each second at which its clocks change, with the new offset."""
    zone = find_zone(name)

    def offset(second: int) -> int:
        instant = _EPOCH + timedelta(seconds=min(max(second, _FIRST), _LAST))
        return int((instant.astimezone(zone).utcoffset() or timedelta()).total_seconds())

    start = span * _SPAN
    changes = [(start, offset(start))]
    for day in range(start, start + _SPAN, DAY):  # no zone changes its clocks twice in a day
        before, after, old = day, day + DAY, changes[-1][1]
        if offset(after) != old:
            while after - before > 1:
                middle = (before + after) // 2
                before, after = (middle, after) if offset(middle) == old else (before, middle)
            changes.append((after, offset(after)))
    return changes


def date_reader(format: str | None) -> Callable[[str], datetime | time]:
    """A function that raises ValueError for any text not in this format. None is ISO 8601."""
    if format is None:
        return _read_iso
    if check_format(format) == "time":
        return lambda text: datetime.strptime(text, format).time()
    return lambda text: datetime.strptime(text, format)


def check_format(format: str) -> str:
    """Return "datetime" or "time", or refuse a format that would leave strptime to fill a gap."""
    try:
        read = datetime.strptime(_PROBE.strftime(format), format)
    except (ValueError, re.error):
        problem = "has a code that strptime doesn't know, or has one twice"
    else:
        pairs = zip("YmdHMS", read.timetuple(), _PROBE.timetuple(), strict=False)
        kept = "".join(field for field, found, true in pairs if found == true)
        is_hour_whole = read.hour in (0, _PROBE.hour)
        if kept and is_hour_whole and "YmdHMS".startswith(kept):
            return "datetime"
        if kept and "HMS".startswith(kept) and read.tzinfo is None:
            return "time"
        problem = (
            "must give a date from the year down, or a time of day without an offset "
            "(%m is the month, %M is the minute, and %I needs %p)"
        )
    raise ValueError(f"the date format {format[:60]!r} {problem}. An example is '%d/%m/%Y %H:%M'")


def format_name(format: str | None) -> str:
    return f"the format {format!r}" if format else "ISO 8601 (2024-12-31 23:59)"


def may_be_dates(texts: Iterable[str]) -> bool:
    """Whether most of a column's first distinct texts have the shape of a date or a time."""
    probed = list(islice(texts, _PROBED))
    n_dates = sum(bool(_MAY_BE_DATE.match(text) and _formats_of(text)) for text in probed)
    return 2 * n_dates > len(probed)


def find_date_format(name: str, texts: list[str]) -> tuple[str | None, list[Any]] | None:
    """The one format that reads distinct texts that `may_be_dates`, and their values in it.

    None if they aren't dates after all.
    """
    shapes = Counter(filter(None, map(_formats_of, texts[:_PROBED])))
    formats = dict.fromkeys(format for shape, _ in shapes.most_common(2) for format in shape)
    values: dict[str | None, list[Any]] = {}  # in each format that reads them all
    for format in formats:
        with suppress(ValueError):
            values[format] = list(map(date_reader(format), texts))
        if None in values:
            return None, values[None]
    if not values:
        _refuse_strays(name, texts, tuple(formats))
        return None
    # Days that are read as years, as in 24/03/31, spread over decades.
    n_years = {
        format: len({getattr(value, "year", 0) for value in own}) for format, own in values.items()
    }
    first, *others = (f for f, count in n_years.items() if count < 2 * min(n_years.values()))
    for other in others:
        for text, one, another in zip(texts, values[first], values[other], strict=True):
            if one != another:
                problem = f"Column {name!r} of X holds dates such as {text!r}, which may be "
                problem += f"{one:%d %B %Y} or {another:%d %B %Y}."
                advice = f"Parse them, as with pd.to_datetime(X[{name!r}], format={first!r})"
                raise UnclearColumn(problem, advice, name, (first, other))
    years = [getattr(value, "year", 0) for value in values[first]]
    if "%y" in (first or "") and max(years) - min(years) > _MOST_SHORT_YEARS:
        text = texts[years.index(max(years))]
        problem = f"Column {name!r} of X holds dates such as {text!r}, whose century is unclear."
        raise UnclearColumn(problem, "Write the years in full", name)
    return first, values[first]


def _refuse_strays(name: str, texts: list[str], formats: Formats) -> None:
    """Raise if most of the texts are dates in one of these formats, none of which reads all."""
    unread = {format: _unread(date_reader(format), texts) for format in formats}
    best = min(formats, key=lambda format: len(unread[format]))
    # Seasons such as 2012-13, and laps such as 45:10, only look like months and times.
    if 2 * len(unread[best]) < len(texts) and any("%d" in (own or "") for own in formats):
        text = unread[best][0][:40]
        problem = f"Column {name!r} of X holds dates in {format_name(best)}, but also {text!r}."
        advice = "Correct such values, with None for a missing one"
        raise UnclearColumn(problem, advice, name, (best,))


def _formats_of(text: str) -> Formats:
    """Those that a text of this shape may be in."""
    for shape, readings in _DATES.items():
        if not text or not (found := re.fullmatch(shape + _CLOCK, text, re.ASCII)):
            continue
        part = found.groupdict("")
        clock = part["lead"] + ("%I:%M" if part["noon"] else "%H:%M") * bool(part["clock"])
        clock += ":%S" * bool(part["second"]) + ".%f" * bool(part["fraction"])
        for key, code in ("noon", "%p"), ("offset", "%z"):
            clock += (" " * part[key].startswith(" ") + code) * bool(part[key])
        months = ("%b", "%B") if "month" in part else ("%b",)
        days = (own.replace("_", part.get("mark", "")) for own in readings)
        formats = [day.replace("%b", month) + clock for day in days for month in months]
        return (None,) * bool(_ISO.fullmatch(text)) + tuple(filter(_is_whole, formats))
    return (None,) if "-" in text and _ISO.fullmatch(text) else ()


@cache
def _is_whole(format: str) -> bool:
    try:
        return bool(check_format(format))
    except ValueError:
        return False


def _unread(read: Callable[[str], datetime | time], texts: list[str]) -> list[str]:
    unread = []
    for text in texts:
        try:
            read(text)
        except ValueError:
            unread.append(text)
    return unread


def _read_iso(text: str) -> datetime | time:
    if not (match := _ISO.fullmatch(text)):
        raise ValueError("not ISO 8601")
    text = text.replace("UTC", "Z")  # as BigQuery and Ruby write it
    return time.fromisoformat(text) if match["time"] else datetime.fromisoformat(text)

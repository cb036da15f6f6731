"""Read dates and times from text, in ISO 8601 or by a strptime format, and find a column's format.

The order of day and month is never guessed: the values must prove it.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, time
from functools import cache
from itertools import islice
from typing import Any

from fastelm._base.errors import UnclearColumn

Formats = tuple[str | None, ...]  # None is ISO 8601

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
    return 2 * sum(bool(_MAY_BE_DATE.match(text) and _formats_of(text)) for text in probed) > len(
        probed
    )


def find_date_formats(name: str, texts: list[str]) -> Formats:
    """The one format that reads distinct texts that `may_be_dates`, or none if they aren't."""
    shapes = Counter(filter(None, map(_formats_of, texts[:_PROBED])))
    formats = dict.fromkeys(format for shape, _ in shapes.most_common(2) for format in shape)
    values: dict[str | None, list[Any]] = {}
    for format in formats:
        values[format] = _or_none(date_reader(format), texts)
        if format is None and None not in values[format]:
            return (None,)
    best = min(values, key=lambda format: values[format].count(None))
    if n_unread := values[best].count(None):
        # Seasons such as 2012-13, and laps such as 45:10, only look like months and times.
        if 2 * n_unread >= len(texts) or not any("%d" in (own or "") for own in formats):
            return ()
        text = texts[values[best].index(None)]
        problem = (
            f"Column {name!r} of X holds dates in {format_name(best)}, but also {text[:40]!r}."
        )
        advice = "Correct such values, with None for a missing one"
        raise UnclearColumn(problem, advice, name, (best,))
    # Days that are read as years, as in 24/03/31, spread over decades.
    n_years = {
        format: len({getattr(value, "year", 0) for value in own})
        for format, own in values.items()
        if None not in own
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
    return (first,)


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
        dates = (own.replace("_", part.get("mark", "")) for own in readings)
        formats = [date.replace("%b", month) + clock for date in dates for month in months]
        return (None,) * bool(_ISO.fullmatch(text)) + tuple(filter(_is_whole, formats))
    return (None,) if "-" in text and _ISO.fullmatch(text) else ()


@cache
def _is_whole(format: str) -> bool:
    try:
        return bool(check_format(format))
    except ValueError:
        return False


def _or_none(read: Callable[[str], datetime | time], texts: list[str]) -> list[Any]:
    """None for each text that can't be read."""
    values: list[Any] = []
    for text in texts:
        try:
            values.append(read(text))
        except ValueError:
            values.append(None)
    return values


def _read_iso(text: str) -> datetime | time:
    if not (match := _ISO.fullmatch(text)):
        raise ValueError("not ISO 8601")
    text = text.replace("UTC", "Z")  # as BigQuery and Ruby write it
    return time.fromisoformat(text) if match["time"] else datetime.fromisoformat(text)

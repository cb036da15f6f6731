"""Read one date or time from text, in ISO 8601 or by a strptime format. Nothing is guessed."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, time

_OFFSET = r"( ?(Z|[+-]\d\d(:?\d\d){0,2}))?"
# `fromisoformat` alone is too lenient: it finds a date in 1701011201234, and takes the offset
# of 2024-01-02+01:00 for a time.
_ISO = re.compile(
    rf"(\d{{4}}-?\d\d-?\d\d([Tt ]\d\d(:?\d\d(:?\d\d([.,]\d+)?)?)?{_OFFSET})?)"
    r"|(?P<time>\d\d:\d\d(:\d\d([.,]\d+)?)?)"
)
# No two fields are equal, none is strptime's default, and the hour is past noon.
_PROBE = datetime(2013, 11, 22, 17, 48, 39, tzinfo=UTC)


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


def _read_iso(text: str) -> datetime | time:
    if not (match := _ISO.fullmatch(text)):
        raise ValueError("not ISO 8601")
    return time.fromisoformat(text) if match["time"] else datetime.fromisoformat(text)

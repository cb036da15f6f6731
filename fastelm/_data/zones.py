"""Time zones by name, and their offsets from UTC.

The offsets always come from `zoneinfo`, because the table libraries disagree: Arrow, for one,
knows no summer time after 2037.
"""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np

DAY = 86_400  # seconds
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Python can't convert an instant outside the years 1 to 9999, so the nearest one stands in.
_FIRST, _LAST = -719_160 * DAY, 2_932_894 * DAY
_SPAN = 512 * DAY  # clock changes are found, and cached, for this long a time at once
_OFFSET = re.compile(r"([+-])(\d\d):?(\d\d)")
_ZONE_FILE = re.compile(r"tzfile\('(?:.*zoneinfo/|(?!/))(.+)'\)")  # how dateutil shows a zone


def zone_name(zone: tzinfo) -> str:
    """Such as "Europe/Paris" or "+01:00". A zone that has no such name counts as "UTC"."""
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):  # zoneinfo, or pytz
        return name
    if file := _ZONE_FILE.fullmatch(repr(zone)):
        return file[1]
    minutes = round((zone.utcoffset(None) or timedelta()).total_seconds() / 60)
    hours, rest = divmod(abs(minutes), 60)
    return f"{'-' if minutes < 0 else '+'}{hours:02}:{rest:02}" if minutes else "UTC"


def find_zone(name: str) -> tzinfo:
    if name == "UTC":  # which must work on a machine without a zone database too
        return UTC
    try:
        if offset := _OFFSET.fullmatch(name):
            size = timedelta(hours=int(offset[2]), minutes=int(offset[3]))
            return timezone(-size if offset[1] == "-" else size)
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(
            f"the time zone {name[:60]!r} is unknown here; if it is real, install or upgrade tzdata"
        ) from None


def utc_offsets(name: str, seconds: np.ndarray) -> np.ndarray:
    """How many seconds the zone's clocks are ahead of UTC, at these seconds since 1970 in UTC."""
    if not len(seconds):
        return np.zeros(0, np.int64)
    seconds = seconds.clip(_FIRST, _LAST)
    spans = np.unique(seconds // _SPAN).tolist()
    starts, offsets = np.array([change for span in spans for change in _changes(name, span)]).T
    return offsets[starts.searchsorted(seconds, "right") - 1]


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

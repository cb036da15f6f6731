"""The encoding of one column of dates, times of day or durations."""

from dataclasses import dataclass

import numpy as np

from fastelm._data.columns import Column
from fastelm._data.times import KIND_NAMES, TimeKind, Times
from fastelm._data.zones import DAY, find_zone, utc_offsets

PARTS: dict[TimeKind, tuple[str, ...]] = {
    "datetime": ("days", "month", "day", "weekday", "day_of_year", "hour"),
    "time": ("hour",),
    "duration": ("seconds",),
}
_EPOCH_WEEKDAY = 3  # 1 January 1970 was a Thursday, and Monday is 0


@dataclass(frozen=True)
class CalendarCoding:
    """One number for each of `parts`, all of them NaN where the value is missing."""

    kind: TimeKind
    parts: tuple[str, ...]
    zone: str | None  # whose clocks and calendar give the parts; None if training had no zone
    text_format: str | None = None  # how it is read from text; None is ISO 8601
    since: str | None = None  # another date column, from which its days count, in place of 1970

    @property
    def width(self) -> int:
        return len(self.parts)

    @classmethod
    def fit(cls, name: str, times: Times) -> "CalendarCoding":
        if times.zone is not None:
            try:
                find_zone(times.zone)
            except ValueError as error:
                raise ValueError(f"Column {name!r} of X can't be read: {error}.") from None
        present, parts = ~np.isnan(times.fraction), calendar_parts(times, times.zone)
        varied = tuple(part for part in PARTS[times.kind] if np.ptp(parts[part][present]) > 0)
        # A constant column keeps one part, since its gaps may still tell something.
        return cls(times.kind, varied or PARTS[times.kind][:1], times.zone)

    def encode(self, column: Column, out: np.ndarray) -> None:
        times = column.times_written_as(self.text_format)
        if times is None and column.kind() != "empty":
            raise self._kind_error(column.name, "numbers" if _is_numeric(column) else "text")
        if times is None or (missing := np.isnan(times.fraction)).all():
            out[:] = np.nan
            return
        if times.kind != self.kind:
            raise self._kind_error(column.name, KIND_NAMES[times.kind])
        self._check_zone(column.name, times.zone)
        parts = calendar_parts(times, self.zone)
        for position, part in enumerate(self.parts):
            out[:, position] = parts[part]
        out[missing] = np.nan

    def _kind_error(self, name: str, found: str) -> ValueError:
        fitted = KIND_NAMES[self.kind]
        return ValueError(
            f"Column {name!r} of X holds {found}, but the model was fitted on {fitted} there. "
            f"Convert the column to {fitted}."
        )

    def _check_zone(self, name: str, zone: str | None) -> None:
        if zone is None and self.zone is not None:
            raise ValueError(
                f"Column {name!r} of X has no time zone, but the model was fitted on times in "
                f"{self.zone} there. Give the values their zone, or their offset from UTC."
            )
        if zone is not None and self.zone is None:
            raise ValueError(
                f"Column {name!r} of X has a time zone ({zone}), but the model was fitted on times "
                "without one there. Convert the values to the local time of the training rows, "
                "and remove the zone."
            )


def _is_numeric(column: Column) -> bool:
    return column.kind() == "number" or column.holds_numbers()


def calendar_parts(times: Times, zone: str | None) -> dict[str, np.ndarray]:
    """Every part of this kind of value, and a date's months since 1970. A gap's mean nothing."""
    seconds, fraction = times.seconds, times.fraction
    if times.kind == "duration":
        return {"seconds": seconds + fraction}
    local = seconds if zone is None else seconds + utc_offsets(zone, seconds)
    day_number, second_of_day = np.divmod(local, DAY)
    hour = (second_of_day + fraction) / 3600
    if times.kind == "time":
        return {"hour": hour}
    date = day_number.astype("datetime64[D]")
    month, year = date.astype("datetime64[M]"), date.astype("datetime64[Y]")
    return {
        "days": (seconds + fraction) / DAY,  # not local, so that it never runs backwards
        "months": month.astype(np.int64),
        "month": (month - year).astype(np.int64) + 1,
        "day": (date - month).astype(np.int64) + 1,
        "weekday": (day_number + _EPOCH_WEEKDAY) % 7,
        "day_of_year": (date - year).astype(np.int64) + 1,
        "hour": hour,
    }

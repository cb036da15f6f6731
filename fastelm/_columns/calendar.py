"""Columns of dates, times of day or durations, as calendar features.

Between them a date's parts name each single day, so a model with all of them memorises days. Only
the parts that will still mean something on later rows are kept.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np

from fastelm._base.fields import Document, Fields, expect
from fastelm._base.onnx_graph import Graph, Value
from fastelm._data.columns import Column
from fastelm._data.spelling import Markers
from fastelm._data.times import (
    DAY,
    KIND_NAMES,
    TimeKind,
    Times,
    check_format,
    clock_changes,
    date_reader,
    find_zone,
    local_times,
    read_instant,
    utc_offsets,
)
from fastelm._rows.time import bin_means, f_ratios, trend_and_shocks
from .coding import Cell, ColumnCoding, InputColumn, TableSample, TrainingCoding
from .drift import Binned, ColumnDrift, ColumnProfile

_PARTS: dict[TimeKind, tuple[str, ...]] = {
    "datetime": ("days", "month", "day", "weekday", "day_of_year", "hour"),
    "time": ("hour",),
    "duration": ("seconds",),
}
_EPOCH_WEEKDAY = 3  # 1 January 1970 was a Thursday, and Monday is 0
_CYCLE_MONTHS, _CYCLE_DAYS = 4_800, 146_097  # after 400 years, dates and weekdays repeat
# No zone changed its clocks before 1800, and from 2100 each follows one rule. These are in seconds.
_FIRST_CHANGE, _LAST_RULE = np.array(["1800", "2100"], "datetime64[s]").astype(int).tolist()
_FURTHEST_SECOND = 1e18  # within int64
_HALF_CYCLES = {"month": 180, "day": 14, "weekday": 3, "hour": 0.5}  # in days
_RECURRING_SHARE = 0.9
# F ratios. That of the trend was at most 5 on six dated tables, in none of which it lasted.
_STEADY_RATIO, _DAY_RATIO = 8.0, 2.5
_FEWEST_DAYS = {"hour": 4, "weekday": 26}  # that rows must span, for a check to compare the part


@dataclass
class CalendarCoding(ColumnCoding):
    """One number for each of `parts`, all of them NaN where the value is missing."""

    kind = "calendar"
    is_ordered = True

    holds: TimeKind
    parts: tuple[str, ...]
    zone: str | None  # whose clocks and calendar give the parts; None if training had no zone
    text_format: str | None = None  # how it is read from text; None is ISO 8601
    since: str | None = None  # another date column, from which its days count, in place of 1970

    def __post_init__(self) -> None:
        self.width = len(self.parts)
        self.has_range = self.holds == "duration"  # new rows' dates are expected to be later

    @classmethod
    def learn_all(cls, names: list[str], sample: TableSample) -> dict[str, TrainingCoding]:
        numbers = sample.table.plain_pandas_names()  # which are quicker to skip than to open
        return super().learn_all([name for name in names if name not in numbers], sample)

    @classmethod
    def learn(cls, column: Column, sample: TableSample) -> TrainingCoding | None:
        if column.is_categorical() or (found := column.found_times) is None:
            return None
        times, text_format = found
        if not (is_known := ~times.is_missing).any():
            return None
        try:
            parts = {part: own[is_known] for part, own in _find_parts(times, times.zone).items()}
        except ValueError as error:  # the zone is unknown
            raise ValueError(f"Column {column.name!r} of X can't be read: {error}.") from None
        varied = tuple(part for part in _PARTS[times.kind] if np.ptp(parts[part]) > 0)
        # A constant column keeps one part, since its gaps may still tell something.
        coding = cls(times.kind, varied or _PARTS[times.kind][:1], times.zone, text_format)
        if times.kind != "datetime" or sample.style.is_published:
            return TrainingCoding(coding)
        return _for_later_rows(coding, column.name, parts, is_known, sample)

    def encode(self, column: Column, out: np.ndarray) -> None:
        times = column.times_written_as(self.text_format)
        if times is None and (kind := column.kind()) != "empty":
            is_numeric = kind == "number" or column.holds_numbers()
            raise self._kind_error(column.name, "numbers" if is_numeric else "text")
        if times is None or (missing := times.is_missing).all():
            out[:] = np.nan
            return
        if times.kind != self.holds:
            raise self._kind_error(column.name, KIND_NAMES[times.kind])
        self._check_zone(column.name, times.zone)
        parts = _find_parts(times, self.zone)
        for position, part in enumerate(self.parts):
            out[:, position] = parts[part]
        out[missing] = np.nan

    def encode_cell(self, name: str, value: Any, markers: Markers) -> Cell:
        read = value
        if type(value) is str and not markers.words:
            with suppress(ValueError):
                read = date_reader(self.text_format)(value.strip())
        if self.holds != "datetime" or not (found := read_instant(read, self.zone)):
            return super().encode_cell(name, value, markers)
        seconds, fraction, local = found
        _, month, day, hour, minute, second, weekday, day_of_year, _ = local.timetuple()
        parts = dict(month=month, day=day, weekday=weekday, day_of_year=day_of_year)
        hours = (3600 * hour + 60 * minute + second + fraction) / 3600
        every = {"days": (seconds + fraction) / DAY, "hour": hours, **parts}
        return [float(every[part]) for part in self.parts], None

    def _kind_error(self, name: str, found: str) -> ValueError:
        fitted = KIND_NAMES[self.holds]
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

    def drift(self, training: ColumnProfile) -> ColumnDrift:
        if self.holds == "datetime":
            return _DateDrift(training, self.parts)
        return ColumnDrift(training, (3600 if self.holds == "duration" else 1, " h"))

    def values(self, column: Column) -> np.ndarray:
        times = column.times_written_as(self.text_format)
        return local_times(times) if times else column.values()

    def describe(self) -> InputColumn:
        return InputColumn(self.holds, self.text_format)

    def with_date_format(self, name: str, format: str | None) -> Self:
        if format and check_format(format) != self.holds:
            held = KIND_NAMES[self.holds]
            raise ValueError(f"Column {name!r} holds {held}, which {format!r} is no format for.")
        return replace(self, text_format=format)

    def to_fields(self) -> Document:
        return {
            "holds": self.holds,
            "parts": list(self.parts),
            "zone": self.zone,
            "format": self.text_format,
            "since": self.since,
        }

    @classmethod
    def from_fields(cls, fields: Fields) -> Self:
        holds, parts = cast(TimeKind, fields.choice("holds", *_PARTS)), fields.value("parts", list)
        in_order = [part for part in _PARTS[holds] if part in parts]
        expect(parts and parts == in_order, "a date's parts are unknown, repeated or out of order")
        expect({"zone", "format"} <= fields.values.keys(), "a date's zone or format is missing")
        zone, format, since = (
            fields.value(k, str, type(None)) for k in ("zone", "format", "since")
        )
        if zone is not None:
            expect(holds == "datetime", "a time of day or a duration has a zone")
            find_zone(zone)
        if format is not None:
            expect(check_format(format) == holds, "a date's format is for another kind")
        return cls(holds, tuple(parts), zone, format, since)

    def to_onnx(self, graph: Graph, name: str, markers: Markers) -> tuple[list[Value], None]:
        """The input is `Times.total_seconds`."""
        parts = {"seconds": name}
        if self.holds != "duration":
            parts = _onnx_parts(graph, name, self.zone, self.holds == "datetime")
        is_missing = graph("IsNaN", name)
        each = (graph.cast(parts[part], np.float64) for part in self.parts)
        return [graph("Where", is_missing, np.nan, own) for own in each], None


def _find_parts(times: Times, zone: str | None) -> dict[str, np.ndarray]:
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


def _onnx_parts(graph: Graph, total: Value, zone: str | None, has_date: bool) -> dict[str, Value]:
    """As `_find_parts`. It counts in integers, since not every runtime has `Floor` for doubles."""
    total = graph("Where", graph("IsNaN", total), 0.0, total)
    total = graph("Min", graph("Max", total, -_FURTHEST_SECOND), _FURTHEST_SECOND)
    local = graph.cast(total, np.int64)
    is_rounded_up = graph("Greater", graph.cast(local, np.float64), total)
    local = graph("Sub", local, graph.cast(is_rounded_up, np.int64))
    fraction = graph("Sub", total, graph.cast(local, np.float64))
    if zone is not None:
        changes, offsets = clock_changes(zone, _FIRST_CHANGE, _LAST_RULE + _CYCLE_DAYS * DAY)
        in_cycle = graph("Mod", graph("Sub", local, _LAST_RULE), _CYCLE_DAYS * DAY)
        listed = graph.cast(graph("Min", local, graph("Add", in_cycle, _LAST_RULE)), np.float64)
        local = graph("Add", local, graph("Gather", offsets, graph.search(changes, listed)))
    second_of_day = graph.cast(graph("Mod", local, DAY), np.float64)
    parts = {"hour": graph("Div", graph("Add", second_of_day, fraction), 3600.0)}
    if not has_date:
        return parts
    day = graph("Div", graph("Mod", local, _CYCLE_DAYS * DAY), DAY)
    starts = np.arange(_CYCLE_MONTHS).astype("datetime64[M]").astype("datetime64[D]").astype(int)
    months = graph.search(starts[1:], graph.cast(day, np.float64))
    month, day_before = graph("Mod", months, 12), graph.constant(starts - 1)
    return parts | {
        "days": graph("Div", total, float(DAY)),
        "month": graph("Add", month, 1),
        "day": graph("Sub", day, graph("Gather", day_before, months)),
        "weekday": graph("Mod", graph("Add", day, _EPOCH_WEEKDAY), 7),
        "day_of_year": graph("Sub", day, graph("Gather", day_before, graph("Sub", months, month))),
    }


def _for_later_rows(
    coding: CalendarCoding,
    name: str,
    parts: dict[str, np.ndarray],
    is_known: np.ndarray,
    sample: TableSample,
) -> TrainingCoding:
    """Keep what will last of a date. `parts` are those of the sample's rows that have one."""
    labels, days = sample.labels, parts["days"]
    counts, outcomes = labels.counts[is_known], labels.outcomes()[is_known]
    is_lasting = _lasting_cycles(parts, outcomes, counts)
    coding = replace(coding, parts=tuple(p for p in coding.parts if is_lasting.get(p, True)))
    if labels.clock is None:
        return TrainingCoding(coding)
    if name != labels.clock:
        if (limits := sample.rows.sample.constraints) and limits.groups is not None:
            return TrainingCoding(coding)  # counting from the clock would be an interaction
        found = sample.column(labels.clock).found_times
        assert found is not None
        follows = _follows(days, found[0].total_seconds[is_known] / DAY)
        return TrainingCoding(replace(coding, since=labels.clock if follows else None))
    # Every later row gets the level of the last days. For classes that moves the share of alerts,
    # so it mustn't be mere luck.
    has_trend = labels.n_codes == 1 or trend_and_shocks(days, outcomes, counts)[0] > _STEADY_RATIO
    return TrainingCoding(coding, unlearnt=() if has_trend else (0,))


def _follows(days: np.ndarray, clock: np.ndarray) -> bool:
    """Whether a date moves with the clock, as a shipping date does, more than it stays put."""
    days, clock = days[~np.isnan(clock)], clock[~np.isnan(clock)]
    if not len(days):
        return False
    lag, fixed = (np.abs(own - np.median(own)) for own in (days - clock, days))
    return bool(np.quantile(lag, 0.75) < np.quantile(fixed, 0.75))


def _lasting_cycles(
    parts: dict[str, np.ndarray], outcomes: np.ndarray, counts: np.ndarray
) -> dict[str, bool]:
    """In one cycle a season can't be told from a trend, or from the luck of those days."""
    days, months = parts["days"], np.unique(parts["months"], return_inverse=True)[1]
    recurs = {part: _recurs(parts[part].astype(int), days, n) for part, n in _HALF_CYCLES.items()}
    is_lasting = {
        part: bool(np.average(own, weights=counts) >= _RECURRING_SHARE)
        for part, own in recurs.items()
    }
    if is_lasting["day"] and outcomes.size:
        # Days of the month are many, and seldom matter. Each month's own level is set aside.
        excess = outcomes - bin_means(months, outcomes, counts)[months]
        ratio, _ = f_ratios(parts["day"], 31 * months + parts["day"], excess, counts)
        is_lasting["day"] = ratio > _DAY_RATIO
    if not is_lasting["month"] and outcomes.size and (own := recurs["month"]).any():
        # In a second year, the months that have come round must agree, beyond a straight trend.
        centred = days[own] - days[own].mean()
        excess = outcomes[own] - np.outer(centred, centred @ outcomes[own] / (centred @ centred))
        ratio, _ = f_ratios(parts["month"][own], months[own], excess, counts[own])
        is_lasting["month"] = ratio > _STEADY_RATIO
    return is_lasting | {"day_of_year": is_lasting["month"]}


def _recurs(bins: np.ndarray, days: np.ndarray, half_cycle: float) -> np.ndarray:
    """For each row, whether its month, say, is in the data in another cycle too."""
    first, last = np.full(bins.max() + 1, np.inf), np.full(bins.max() + 1, -np.inf)
    np.minimum.at(first, bins, days)
    np.maximum.at(last, bins, days)
    return (last - first > half_cycle)[bins]


class _DateDrift(ColumnDrift):
    """Dates move on, so only their gaps count, and the cycles that the rows go through."""

    def __init__(self, training: ColumnProfile, parts: tuple[str, ...]) -> None:
        super().__init__(training)
        self._parts = parts

    def histograms(self, bins: np.ndarray, spans: np.ndarray, own: Any) -> list[Binned]:
        old = self.training.histograms
        assert old is not None
        gaps = [np.array([each[:-1, 0].sum(), each[-1, 0]]) for each in (old.shares, bins)]
        n_days = spans[0] if self._parts[0] == "days" else 0
        cycles = [
            Binned(old.shares[:, at], old.n_rows, bins[:, at])
            for at, part in enumerate(self._parts)
            if n_days >= _FEWEST_DAYS.get(part, np.inf)
        ]
        return [Binned(gaps[0], old.n_rows, gaps[1]), *cycles]

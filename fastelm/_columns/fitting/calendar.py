"""Keep the parts of a date that will still mean something on later rows.

Between them the parts name each single day, so a model with all of them memorises days.
"""

from dataclasses import replace

import numpy as np

from fastelm._data.tables import Table
from fastelm._data.zones import DAY
from fastelm._rows.time import bin_means, f_ratios, trend_and_shocks
from ..calendar import CalendarCoding, calendar_parts
from .supervision import Supervision

_HALF_CYCLES = {"month": 180, "day": 14, "weekday": 3, "hour": 0.5}  # in days
_RECURRING_SHARE = 0.9
# F ratios. That of the trend was at most 5 on six dated tables, in none of which it lasted.
_STEADY_RATIO, _DAY_RATIO = 8.0, 2.5


def with_lasting_parts(
    coding: CalendarCoding, name: str, table: Table, labels: Supervision
) -> tuple[CalendarCoding, bool]:
    """Also whether to learn from the first part, the days, which checks on new rows need anyway."""
    times = table.column(name).times_written_as(coding.text_format)
    if times is None or coding.kind != "datetime":
        return coding, True
    is_known = ~np.isnan(times.fraction)
    parts = {part: own[is_known] for part, own in calendar_parts(times, coding.zone).items()}
    days, counts, outcomes = parts["days"], labels.counts[is_known], labels.outcomes()[is_known]
    is_lasting = _lasting_cycles(parts, outcomes, counts)
    coding = replace(coding, parts=tuple(p for p in coding.parts if is_lasting.get(p, True)))
    if labels.clock is None:
        return coding, True
    if name != labels.clock:
        found = table.column(labels.clock).find_times()
        assert found is not None
        clock = (found[0].seconds + found[0].fraction)[is_known] / DAY
        return replace(coding, since=labels.clock if _follows(days, clock) else None), True
    # Every later row gets the level of the last days. For classes that moves the share of alerts,
    # so it mustn't be mere luck.
    if labels.n_codes == 1:
        return coding, True
    trend, _ = trend_and_shocks(days, outcomes, counts)
    return coding, trend > _STEADY_RATIO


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

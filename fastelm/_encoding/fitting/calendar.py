"""Keep the parts of a date that will still mean something on later rows.

Between them the parts name each single day, so a model with all of them memorises days.
"""

from dataclasses import replace

import numpy as np

from fastelm._data.columns import Column
from fastelm._data.periods import quantiles, spans_generations
from ..calendar import CalendarCoding, calendar_parts
from .supervision import Supervision

_HALF_CYCLES = {"month": 180, "day": 14, "weekday": 3, "hour": 0.5}  # in days
_RECURRING_SHARE = 0.9
_STRETCHES, _STEPS = 8, 6  # for the trend, dates are cut into stretches, and those into steps
# F ratios. That of the trend was at most 5 on six dated tables, in none of which it lasted.
_TREND_RATIO, _CYCLE_RATIO = 8.0, 2.5


def with_lasting_parts(
    coding: CalendarCoding, column: Column, labels: Supervision
) -> tuple[CalendarCoding, bool]:
    """Also whether to learn from the first part, the days, which checks on new rows need anyway."""
    times = column.times_written_as(coding.text_format)
    if times is None or coding.kind != "datetime":
        return coding, True
    is_known = ~np.isnan(times.fraction)
    parts = {name: own[is_known] for name, own in calendar_parts(times, coding.zone).items()}
    days, counts, outcomes = parts["days"], labels.counts[is_known], labels.outcomes()[is_known]
    is_lasting = {
        name: _recurs(parts[name].astype(int), days, half_cycle, counts)
        for name, half_cycle in _HALF_CYCLES.items()
    }
    if is_lasting["day"] and labels.n_scores:
        # Days of the month are many, and seldom matter. Each month's own level is set aside.
        months = np.unique(parts["months"], return_inverse=True)[1]
        excess = outcomes - _means(months, outcomes, counts)[months]
        ratio = _f_ratio(parts["day"], 31 * months + parts["day"], excess, counts)
        is_lasting["day"] = ratio > _CYCLE_RATIO
    is_lasting["day_of_year"] = is_lasting["month"]
    coding = replace(coding, parts=tuple(p for p in coding.parts if is_lasting.get(p, True)))
    if labels.n_codes == 1 or spans_generations(times.seconds[is_known], counts):
        return coding, True
    # Every later row gets the level of the last days. For classes that moves the share of alerts,
    # so it mustn't be mere luck.
    steps = quantiles(days, counts, _STRETCHES * _STEPS).searchsorted(days)
    return coding, _f_ratio(steps // _STEPS, steps, outcomes, counts) > _TREND_RATIO


def _recurs(bins: np.ndarray, days: np.ndarray, half_cycle: float, counts: np.ndarray) -> bool:
    """Whether nearly all rows are in a month, say, that has come round again.

    In one cycle a season can't be told from a trend, or from the luck of those days.
    """
    first, last = np.full(bins.max() + 1, np.inf), np.full(bins.max() + 1, -np.inf)
    np.minimum.at(first, bins, days)
    np.maximum.at(last, bins, days)
    return bool(np.average((last - first > half_cycle)[bins], weights=counts) >= _RECURRING_SHARE)


def _f_ratio(
    bins: np.ndarray, cells: np.ndarray, outcomes: np.ndarray, counts: np.ndarray
) -> float:
    """How much more some outcome varies between bins than between the cells of one bin, or rows."""
    centred = outcomes - np.average(outcomes, axis=0, weights=counts)
    of_bins, of_cells = (counts @ _means(own, centred, counts)[own] ** 2 for own in (bins, cells))
    n_bins, n_cells = len(np.unique(bins)), len(np.unique(cells))
    within = (of_cells - of_bins) / max(1, n_cells - n_bins)
    noise = np.maximum(within, np.average(centred**2, axis=0, weights=counts))
    return float((of_bins / max(1, n_bins - 1) / noise.clip(1e-12)).max())


def _means(bins: np.ndarray, outcomes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """As (bins, outcomes)."""
    sums = np.column_stack([np.bincount(bins, counts * own) for own in outcomes.T])
    return sums / np.bincount(bins, counts).clip(1e-300)[:, None]

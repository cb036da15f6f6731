"""Put rows in groups that are large enough to show to someone who may not see the rows."""

import math
import re
from calendar import day_name
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from datetime import date, datetime, timedelta
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from fastelm._base.labels import is_missing, sorted_objects
from fastelm._columns.drift import show_number
from .segments import factorize

FEWEST_ROWS = 10
_MOST_STRETCHES = 53
_ISO_DATE = re.compile(r"[12]\d{3}-(0[1-9]|1[0-2])(-\d\d)?")
_QUARTERS = {"Q1": "01", "Q2": "04", "Q3": "07", "Q4": "10"}

_MOST_LEVELS, _RANGES = 12, 8
_LEAST_SHARE = 0.01  # a rarer level may be one person's, however many rows it has


class Groups(NamedTuple):
    codes: np.ndarray  # each row's group
    names: list[str]
    starts: np.ndarray | None  # if they are periods, each one's first day; NaT for no date

    def stretches(self, keys: list[int]) -> tuple[np.ndarray, list[Any], int]:
        """Join these periods into as few as a plot can show, counting back from the latest.

        It gives each one's stretch, the stretches' first days, and the periods in a stretch. Those
        without a date get a last stretch, whose day is None.
        """
        assert self.starts is not None
        dated = ~np.isnat(starts := self.starts[keys])
        size = max(1, -(-int(dated.sum()) // _MOST_STRETCHES))
        numbers = (dated.cumsum() - 1 + -dated.sum() % size) // size
        days = starts[dated][np.unique(numbers[dated], return_index=True)[1]].tolist()
        return np.where(dated, numbers, len(days)), [*days, None], size


def merge_neighbours(counts: np.ndarray, size: float = FEWEST_ROWS) -> np.ndarray:
    """Number runs of ordered items, so that each run has about `size` rows, and never too few."""
    runs, run, held = [], 0, 0
    for count in counts.tolist():
        if held >= FEWEST_ROWS and max(held, count) >= size:
            run, held = run + 1, 0
        runs.append(run)
        held += count
    return np.minimum(runs, max(0, run - (held < FEWEST_ROWS)))


def group_segments(by: np.ndarray, period: str | None, is_counted: np.ndarray) -> Groups:
    """Small periods join their neighbours, and other small segments lose their names.

    If those are still too few, they join the smallest named one: the total would give them away.
    """
    codes, keys = factorize(by[is_counted], period)
    if period is None and any(isinstance(key, date) for key in keys):  # a moment may be one row's
        return group_segments(by, "day", is_counted)
    ordered = [*sorted_objects(set(keys) - {None}), None]
    places = {key: place for place, key in enumerate(ordered)}
    codes = np.array([places[key] for key in keys])[codes]
    names = ["(missing)" if key is None else str(key) for key in ordered]
    if (starts := _starts(ordered, period)) is not None:
        runs = merge_neighbours(np.bincount(codes, minlength=len(names))[:-1])
        firsts = np.unique(runs, return_index=True)[1]
        spans = zip(firsts, [*firsts[1:] - 1, len(runs) - 1], strict=True)
        names = [*(" to ".join(dict.fromkeys([names[a], names[b]])) for a, b in spans), names[-1]]
        codes, starts = np.append(runs, len(firsts))[codes], starts[[*firsts, -1]]
    counts = np.bincount(codes, minlength=len(names))
    is_small, hosts = counts < FEWEST_ROWS, np.arange(len(names))
    if n_small := int(np.count_nonzero(counts[is_small])):
        others = f"{n_small:,} small segment{'s' * (n_small > 1)}"
        if counts[is_small].sum() >= FEWEST_ROWS:
            hosts[is_small] = len(names)
            names.append(f"({others})")
            starts = None if starts is None else np.append(starts, starts[-1])
        else:
            hosts[is_small] = host = np.where(is_small, np.inf, counts).argmin()
            names[host] += f" (with {others})"
    every_code = np.full(len(by), hosts[codes[0]])
    every_code[is_counted] = hosts[codes]
    return Groups(every_code, names, starts)


def _starts(keys: list[Any], period: str | None) -> np.ndarray | None:
    """`keys` ends with None. Without a `period`, they may still be dates as text."""
    texts = list(map(str, keys[:-1]))
    if not texts or not (period or all(map(_ISO_DATE.fullmatch, texts))):
        return None
    texts = [text[:-2] + _QUARTERS.get(text[-2:], text[-2:]) for text in texts]
    try:
        return np.array([*texts, "NaT"], "datetime64[D]")
    except ValueError:  # such as 31 February
        return None


def round_edges(values: np.ndarray, n_ranges: int) -> np.ndarray:
    """Round numbers that cut the values into ranges of about equally many, and never too few."""
    values, size = np.sort(values), max(2 * FEWEST_ROWS, len(values) // n_ranges)
    cuts, reach = range(size, len(values) - size // 2, size), max(FEWEST_ROWS // 2, size // 4)
    edges = np.unique([_roundest(values[at - reach], values[at + reach - 1]) for at in cuts])
    counts = np.bincount(edges.searchsorted(values, "right"), minlength=len(edges) + 1)
    return edges[np.diff(merge_neighbours(counts)) > 0]


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits that is above `low`, and not above `high`."""
    if low == high:
        return low
    if low < 0 <= high:
        return 0.0
    first = -math.floor(math.log10(max(abs(low), abs(high))))
    tried = float(low / 2 + high / 2), float(high)
    rounded = (round(own, digits) for digits in range(first, first + 17) for own in tried)
    return next((own for own in rounded if low < own <= high), high)


class Effect(NamedTuple):
    values: str  # what the group's rows hold
    n_rows: int
    mean: float


_Group = tuple[str, np.ndarray]  # its name, and which rows are in it


def column_effects(values: np.ndarray, is_category: bool, sizes: np.ndarray) -> list[Effect]:
    """Ranges of numbers in their order, or the commonest levels by their effects; then the gaps."""
    missing = np.array([is_missing(value) for value in values], bool)
    present, gaps = values[~missing].tolist(), _means([("(missing)", missing)], sizes)
    if not present:
        return gaps
    if is_category:
        return sorted(_means(_levels(present), sizes[~missing]), key=lambda own: -own.mean) + gaps
    each = (_means(_ranges(*reading), sizes[~missing]) for reading in _as_numbers(present))
    return max(each, key=lambda found: sum(own.n_rows * own.mean**2 for own in found)) + gaps


def _means(groups: Iterable[_Group], sizes: np.ndarray) -> list[Effect]:
    each = ((name, sizes[rows]) for name, rows in groups)
    return [Effect(name, len(own), own.mean()) for name, own in each if len(own) >= FEWEST_ROWS]


def _levels(values: list[Any]) -> Iterator[_Group]:
    texts, others = np.array(list(map(str, values)), object), np.ones(len(values), bool)
    for text, count in Counter(texts).most_common(_MOST_LEVELS):
        if count >= max(FEWEST_ROWS, _LEAST_SHARE * len(texts)):
            yield text, texts == text
            others &= texts != text
    yield "(other levels)", others


def _ranges(numbers: np.ndarray, show: Callable[[float], str]) -> list[_Group]:
    """A value that many rows share, such as 0, stands alone."""
    distinct, counts = np.unique(numbers, return_counts=True)
    common = distinct[counts >= max(FEWEST_ROWS, len(numbers) / _MOST_LEVELS)]
    groups = [(show(value), numbers == value) for value in common]
    is_other = ~np.isin(numbers, common)
    for low, high in pairwise([-np.inf, *round_edges(numbers[is_other], _RANGES), np.inf]):
        if (rows := is_other & (low <= numbers) & (numbers < high)).any():
            name = _range_name(low, high, show)
            name += ", others" if ((low <= common) & (common < high)).any() else ""
            groups.append((name if np.ptp(numbers[rows]) else show(numbers[rows][0]), rows))
    return sorted(groups, key=lambda group: np.median(numbers[group[1]]))


def _range_name(low: float, high: float, show: Callable[[float], str]) -> str:
    if np.isinf(low):
        return "any" if np.isinf(high) else f"< {show(high)}"
    return f"≥ {show(low)}" if np.isinf(high) else f"{show(low)} to < {show(high)}"


def _as_numbers(values: list[Any]) -> list[tuple[np.ndarray, Callable[[float], str]]]:
    """Each way to read them, with its way to write one: a date may act by its weekday or hour."""
    if isinstance(values[0], datetime):
        days = np.array(values, "datetime64[D]").astype(float)
        return [
            (days, lambda day: str(np.datetime64(round(day), "D"))),
            (np.array([own.weekday() for own in values]), lambda day: day_name[round(day)]),
            (np.array([own.hour for own in values]), "{:02.0f}:00".format),
        ]
    if isinstance(values[0], timedelta):
        return [(np.array([own.total_seconds() / 3600 for own in values]), "{:.6g} h".format)]
    return [(np.array(values, float), show_number)]

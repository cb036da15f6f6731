"""Put rows in groups that are large enough to show to someone who may not see the rows."""

import math
import re
from datetime import date
from typing import Any, NamedTuple

import numpy as np

from fastelm._base.labels import sorted_objects
from .segments import factorize

FEWEST_ROWS = 10
_MOST_STRETCHES = 53
_ISO_DATE = re.compile(r"[12]\d{3}-(0[1-9]|1[0-2])(-\d\d)?")
_QUARTERS = {"Q1": "01", "Q2": "04", "Q3": "07", "Q4": "10"}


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

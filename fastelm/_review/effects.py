"""A column's mean contribution, in groups of rows with like values."""

from calendar import day_name
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from fastelm._base.labels import is_missing
from fastelm._columns.drift import show_number
from .groups import FEWEST_ROWS, round_edges

_MOST_LEVELS, _RANGES = 12, 8
_LEAST_SHARE = 0.01  # a rarer level may be one person's, however many rows it has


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

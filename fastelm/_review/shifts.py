"""Each column's typical value in training and in new rows, to show which way it has moved."""

import math
from typing import Any

import numpy as np

from fastelm._columns.categories import Match
from fastelm._columns.profile import Profile
from fastelm._columns.table import TableEncoder
from fastelm._data.features import Raw
from .groups import FEWEST_ROWS, show_number

_LEAST_LEVEL_SHARE = 0.01
_UNITS = {"number": "", "duration": " h", "time": " h"}  # dates move on, so have no typical value

Shift = tuple[str, str]  # in training, and now


def typical_values(profile: Profile, raw: Raw) -> dict[Any, Shift]:
    """Of the columns for which the profile has one."""
    if (histograms := profile.histograms) is None or not profile.watched:
        return {}
    base, shifts = profile.encoder, {}
    encoded, matches = base.read(raw)
    offsets = dict(getattr(base, "offsets", ()))
    for name, input, column, _ in profile.watched:
        coding = base.codings[input] if isinstance(base, TableEncoder) else "number"
        if getattr(coding, "offset", 0) or input in offsets:  # too long to read at a glance
            continue
        if input in matches:
            shifts[name] = _of_category(profile, input, matches[input])
        elif (unit := _UNITS.get(kind := str(getattr(coding, "kind", coding)))) is not None:
            scale = 3600 if kind == "duration" else 1
            edges, shares = (
                np.sort(histograms.edges[:, column]) / scale,
                histograms.shares[:-1, column],
            )
            values = encoded[:, column].astype(float) / scale
            shifts[name] = _of_numbers(edges, shares, np.sort(values[values == values]), unit)
    return {name: shift for name, shift in shifts.items() if shift}


def _of_category(profile: Profile, input: int, match: Match) -> Shift | None:
    """The common level whose share has changed most."""
    coding, old = profile.encoder.categories[input], profile.level_shares[input]
    found = match.found[match.codes]
    new = np.bincount(found[found >= 0], minlength=len(old)) / len(found)
    is_shown = old >= max(_LEAST_LEVEL_SHARE, FEWEST_ROWS / profile.n_rows)
    is_shown[coding.index.gaps] = False
    if not is_shown.any():
        return None
    level = np.where(is_shown, np.abs(new - old), -1).argmax()
    name = coding.levels[level]
    return f"{name} in {old[level]:.0%}", f"{name} in {new[level]:.0%}"


def _of_numbers(edges: np.ndarray, shares: np.ndarray, new: np.ndarray, unit: str) -> Shift | None:
    """The median. Where most rows have one value, its share and the median of the others."""
    if not shares.any():
        return None
    shares = shares / shares.sum()
    largest = shares[1:-1].argmax()  # a bin between two edges
    low, high = edges[largest : largest + 2]
    if shares[largest + 1] < 0.5 or not math.isclose(low, high, rel_tol=1e-5, abs_tol=1e-200):
        return _old_median(edges, shares, new) + unit, _new_median(new, unit)
    is_usual, usual = (low < new) & (new <= high), show_number(float(f"{low / 2 + high / 2:.6g}"))
    old = f"{usual}{unit} in {shares[largest + 1]:.0%}"
    now = f"{usual}{unit} in {is_usual.mean():.0%}" if len(new) else "-"
    shares[largest + 1] = 0
    if 2 * max(shares[0], shares[-1]) >= shares.sum():  # the edges don't reach the others' median
        return old, now
    others = (
        _old_median(edges, shares / shares.sum(), new) + unit,
        _new_median(new[~is_usual], unit),
    )
    return f"{old}; others {others[0]}", f"{now}; others {others[1]}"


def _old_median(edges: np.ndarray, shares: np.ndarray, new: np.ndarray) -> str:
    low, median, high = np.interp([0.25, 0.5, 0.75], shares.cumsum()[:-1], edges)
    if len(new) and not (new % 1).any():  # a bin of whole numbers has them at its upper edge
        median = np.ceil(median - 0.1)
    return _rounded(median, high - low)


def _new_median(values: np.ndarray, unit: str) -> str:
    """The mean of the middle ones, since the median itself is one row's value."""
    if (n := len(values)) < FEWEST_ROWS:
        return "-"
    middle = values[(n - FEWEST_ROWS) // 2 :][:FEWEST_ROWS] / FEWEST_ROWS
    return _rounded(middle.sum(), values[3 * n // 4] - values[n // 4]) + unit


def _rounded(value: float, spread: float) -> str:
    """To the second digit of the spread."""
    value = float(f"{value:.6g}")
    return show_number(
        round(value, 1 - math.floor(math.log10(spread))) if 0 < spread < np.inf else value
    )

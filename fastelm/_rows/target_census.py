"""What `take_census` is to classes, for a y of numbers or of several labels a row."""

from functools import partial

import numpy as np

from fastelm._base.errors import ParameterError, named
from .classes import NO_ROWS, NO_WEIGHT, Census, count_classes
from .partitions import Partitions, RowInfo
from .targets import LABEL_UNITS, Targets, Units

# Of a target's range. A far row of tiny weight would otherwise stand too many deviations out.
_LEAST_SCALE = 1e-6


def count_rows(data: Partitions, units: Units) -> tuple[Partitions, Census]:
    """Regression's rows are all of one class."""
    data = data.annotate("units", lambda _: units).annotate("codes", _one_class)
    return data, count_classes(data, np.zeros(1, int), len(units.centre), units)


def _one_class(info: RowInfo) -> np.ndarray:
    return (info.weights(slice(None)) > 0).astype(np.int32) - 1


def measure_units(data: Partitions) -> Units:
    """Each target's weighted mean and standard deviation. A constant's scale is its size, or 1."""
    low, high = target_range(data)
    # Moments are taken in units of the range, where no square overflows.
    ranged = Units(low, np.where(high > low, high - low, np.where(low, np.abs(low), 1)))
    ranged = ranged._replace(centre=ranged.restore(_moment(data, ranged, 1)))
    deviation = np.where(high > low, np.sqrt(_moment(data, ranged, 2)).clip(_LEAST_SCALE), 1)
    return Units(ranged.centre, np.maximum(ranged.scale * deviation, np.finfo(float).tiny))


def target_range(data: Partitions) -> np.ndarray:
    """Each target's lowest value, and then each one's highest."""
    _check_any_rows(data)
    lows, highs = zip(*data.survey(_extremes), strict=True)
    return np.array([np.min(lows, axis=0), np.max(highs, axis=0)])


def _check_any_rows(data: Partitions) -> None:
    if data.n_rows == 0:
        raise ValueError(NO_ROWS)
    if not any(data.survey(lambda info: info.weight is None or info.weight.any())):
        raise ParameterError(NO_WEIGHT)


def _counted(info: RowInfo) -> tuple[np.ndarray, np.ndarray]:
    rows = slice(None) if info.weight is None else np.flatnonzero(info.weight)
    return info.y[rows], info.weights(rows)


def _extremes(info: RowInfo) -> tuple[np.ndarray, np.ndarray]:
    y = _counted(info)[0]
    return y.min(axis=0, initial=np.inf), y.max(axis=0, initial=-np.inf)


def _moment(data: Partitions, units: Units, power: int) -> np.ndarray:
    def sums(info: RowInfo) -> np.ndarray:
        y, weight = _counted(info)
        return np.append(np.einsum("i,ij->j", weight, units.standardise(y) ** power), weight.sum())

    totals = np.sum(data.survey(sums), axis=0)
    return totals[:-1] / totals[-1]


def count_labels(data: Partitions, labels: Targets) -> np.ndarray:
    """For each label, the rows without it and with it. One that lacks either kind is refused."""
    _check_any_rows(data)
    tallies = data.survey(lambda info: np.append((y := _counted(info)[0]).sum(axis=0), len(y)))
    *counts, n_rows = np.sum(tallies, axis=0).tolist()
    for key, count in zip(labels.keys, counts, strict=True):
        if count in (0, n_rows):
            problem = "occurs in every row" if count else "never occurs"
            weighted = " among the rows with a weight above zero" * (n_rows < data.n_rows)
            raise ParameterError(
                f"Label {key!r} of {named('y')} {problem}{weighted}, so it can't be learnt. Drop "
                f"its column, or add rows {'without' if count else 'with'} it."
            )
    return np.array([(n_rows - count, count) for count in counts])


def stratify_labels(data: Partitions, counts: np.ndarray) -> tuple[Partitions, Census]:
    """A row's class is the rarest thing about its labels. Folds and the sample go by those.

    `counts` are those of `count_labels`. For a label that most rows have, the rare thing is to
    lack it.
    """
    strata = partial(_rarest_label, counts.argmin(axis=1) > 0, counts.min(1).argsort(kind="stable"))
    found = np.unique(np.concatenate(data.survey(lambda info: np.unique(strata(info)))))
    found = found[found >= 0]

    def codes(info: RowInfo) -> np.ndarray:
        own = strata(info)
        return np.where(own < 0, -1, found.searchsorted(own)).astype(np.int32)

    data = data.annotate("units", lambda _: LABEL_UNITS).annotate("codes", codes)
    return data, count_classes(data, found, len(counts), LABEL_UNITS)


def _rarest_label(rare_values: np.ndarray, order: np.ndarray, info: RowInfo) -> np.ndarray:
    is_rare = (info.y == rare_values)[:, order]
    ranks = np.where(is_rare.any(axis=1), is_rare.argmax(axis=1), len(order))
    return np.where(info.weights(slice(None)) > 0, ranks, -1)

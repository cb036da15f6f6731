"""Count the rows of any y, and give each its class code and its place in that class's shuffle."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastelm._base import labels
from fastelm._base.errors import ParameterError, named
from fastelm._data.spelling import check_spelt_like, match_classes
from fastelm.kernels.folds import shuffle_classes
from .partitions import UNLABELLED, Partitions, RowInfo
from .targets import LABEL_UNITS, Targets, Units

_WEIGHT = named("sample_weight")
NO_ROWS = "X and y are empty: there are no rows to learn from."
NO_WEIGHT = f"{_WEIGHT} is zero for every row, so there is nothing to learn from."

# Of a target's range. A far row of tiny weight would otherwise stand too many deviations out.
_LEAST_SCALE = 1e-6


class Census(NamedTuple):
    """Rows of weight 0 count nowhere, here or later: it is as if they had been removed."""

    classes: np.ndarray
    partition_counts: np.ndarray  # (partitions, classes)
    weights: np.ndarray  # total sample weight of each class
    n_copies: np.ndarray | int = 0  # rows that were merged into others, and so count no more
    # If networks learn this many columns of y, the classes only spread the folds and the sample.
    n_targets: int = 0
    units: Units | None = None  # of those columns

    @property
    def is_regression(self) -> bool:
        """Classes, and the strata of several labels, are two or more."""
        return len(self.classes) == 1

    def of_class(self, codes: Any, word: str = "of") -> str:
        """For a message about rows: " of class 'a'", or nothing if y has no classes."""
        return "" if self.n_targets else f" {word} class {labels.show(self.classes[codes])}"

    def describe_outputs(self) -> str:
        if self.n_targets:
            return f"{self.n_targets:,} columns of y"
        return f"{len(self.classes):,} classes"

    @property
    def counts(self) -> np.ndarray:
        return self.partition_counts.sum(axis=0)


def find_classes(data: Partitions) -> np.ndarray:
    if data.n_rows == 0:
        raise ValueError(NO_ROWS)
    classes = labels.union(data.survey(_weighted_labels))
    if len(classes) == 0:
        raise ParameterError(NO_WEIGHT)
    labels.check_discrete(classes)
    return classes


def _weighted_labels(info: RowInfo) -> np.ndarray:
    found = labels.distinct(info.y, "y", info.start)
    labels.check_discrete(found)
    if info.weight is None or len(found) == 0:
        return found
    return found[np.bincount(labels.encode(info.y, found), info.weight, len(found)) > 0]


def take_census(data: Partitions) -> tuple[Partitions, Census]:
    """Find the classes, of which there must be two or more, and give each row its code."""
    classes = find_classes(data)
    if len(classes) < 2:
        raise ValueError(
            f"y has only one class ({labels.show(classes)}) among the rows with a weight above "
            "zero. Classification needs at least two."
        )
    return encode_classes(data, classes)


def encode_classes(
    data: Partitions, classes: np.ndarray, found: np.ndarray | None = None
) -> tuple[Partitions, Census]:
    """`found` has the rows' own labels, if they may be spelt otherwise than the classes."""
    coder = partial(_codes, classes) if found is None else _respelling(found, classes)
    data = data.annotate("codes", coder)
    return data, count_classes(data, classes)


def count_classes(
    data: Partitions, classes: np.ndarray, n_targets: int = 0, units: Units | None = None
) -> Census:
    """`data` has its codes."""
    counts, weights = zip(*data.survey(partial(_tally, len(classes))), strict=True)
    census = Census(classes, np.array(counts), np.sum(weights, axis=0), 0, n_targets, units)
    if (faint := (census.weights > 0) & (census.weights < 1e-100)).any():
        raise ParameterError(
            f"{_WEIGHT} adds up to under 1e-100{census.of_class(faint, 'for')}, "
            "which is too little to compute with. Scale the weights up."
        )
    return census


def _codes(classes: np.ndarray, info: RowInfo) -> np.ndarray:
    codes = labels.encode(info.y, classes)
    if info.weight is not None:
        codes[info.weight == 0] = -1
    return codes


def _respelling(found: np.ndarray, classes: np.ndarray) -> Callable[[RowInfo], np.ndarray]:
    renumber = np.append(match_classes(found, classes), -1).astype(np.int32)
    return lambda info: renumber[_codes(found, info)]


def encode_known_classes(data: Partitions, y: Any, classes: np.ndarray) -> Partitions:
    """Give each row its code among a model's classes, however its label is spelt."""
    if y is UNLABELLED:
        return data.annotate("codes", partial(_codes, np.zeros(1, bool)))
    found = labels.union(data.survey(_weighted_labels))
    if len(found) == 0:
        raise ParameterError(f"{_WEIGHT} is zero for every row.")
    check_spelt_like(found, classes, "Drop or relabel those rows.")
    return data.annotate("codes", _respelling(found, classes))


def _tally(n_classes: int, info: RowInfo) -> tuple[np.ndarray, np.ndarray]:
    bins = info.codes + 1
    counts = np.bincount(bins, minlength=n_classes + 1)[1:]
    if info.weight is None:
        return counts, counts.astype(np.float64)
    return counts, np.bincount(bins, info.weight, n_classes + 1)[1:]


def shuffle_rows(data: Partitions, census: Census, rng: np.random.Generator) -> Partitions:
    keys = rng.integers(2**62, size=len(census.classes))
    earlier = census.partition_counts.cumsum(axis=0) - census.partition_counts
    return data.annotate("places", partial(shuffled_places, census.counts, keys), list(earlier))


def shuffled_places(
    sizes: np.ndarray, keys: np.ndarray, info: RowInfo, earlier: np.ndarray
) -> np.ndarray:
    # A Feistel network on fewer than 6 bits favours some permutations.
    bits = np.array([max(6, (size - 1).bit_length()) for size in sizes.tolist()])
    seen = earlier.copy()

    def place(block: RowInfo) -> np.ndarray:
        places = np.empty(len(block.codes), np.int64)
        shuffle_classes(block.codes, sizes, bits, keys, seen, places)
        return places

    return info.by_blocks(place)


def class_factors(class_weight: Any, classes: np.ndarray) -> np.ndarray | None:
    """What each class's weights are multiplied by. None stands for "balanced"."""
    if isinstance(class_weight, str):
        return None
    factors = np.ones(len(classes))
    for label, factor in (class_weight or {}).items():
        factors[labels.find_class(label, classes, "class_weight")] = factor
    return factors


def normalise(factors: np.ndarray | None, class_totals: np.ndarray) -> np.ndarray:
    """Class factors under which all the rows weigh 1, so that alpha is relative to a mean loss."""
    if factors is None:
        factors = np.divide(1, class_totals, np.zeros_like(class_totals), where=class_totals > 0)
    whole = (factors * class_totals).sum(axis=-1, keepdims=True)
    return factors / np.where(whole > 0, whole, 1)  # a tiny split may have no row in the sample


def balanced_weights(codes: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return weight * normalise(None, np.bincount(codes, weight))[codes]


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

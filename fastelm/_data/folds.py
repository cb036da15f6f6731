"""Generate folds: stratified, plain random, or whole groups."""

from functools import partial

import numpy as np

from fastelm._base import labels
from fastelm.kernels.folds import deal_groups, deal_rows
from .classes import Census, shuffled_places
from .partitions import Partitions, RowInfo


def deal_folds(
    data: Partitions,
    census: Census,
    n_folds: int,
    rng: np.random.Generator,
    stratified: bool = True,
    at_most: bool = False,
    keep_classes: bool = True,
) -> tuple[Partitions, int]:
    """Give each row a fold. With `at_most`, too few rows or groups make fewer folds.

    With `keep_classes`, a class that falls wholly in one fold is moved to fold -1, with all the
    rows of its groups. That fold is in every training set, so no training set lacks a class.
    """
    if data.grouped:
        groups, counts = count_groups(data, len(census.classes))
        n_folds = _feasible(n_folds, int(counts.any(axis=1).sum()), "groups", at_most)
        folds = spread_groups(counts if stratified else counts.sum(1, keepdims=True), n_folds, rng)
        if keep_classes:
            spread = np.zeros((n_folds, counts.shape[1]), bool)
            np.logical_or.at(spread, folds, counts > 0)
            folds[counts[:, spread.sum(axis=0) == 1].any(axis=1)] = -1
        return data.annotate("folds", partial(_look_up_groups, groups, folds)), n_folds

    n_folds = _feasible(n_folds, int(census.counts.sum()), "rows", at_most)
    if stratified:
        first = census.counts.cumsum() - census.counts
        data = data.annotate("folds", partial(_deal, first, n_folds))
        confined = census.counts == 1
    else:
        sizes = census.partition_counts.sum(axis=1, keepdims=True)
        deal = partial(_deal_plain, sizes.sum(axis=0), rng.integers(2**62, size=1), n_folds)
        data = data.annotate("folds", deal, list(sizes.cumsum(axis=0) - sizes))
        spread = np.any(data.survey(partial(_spread, n_folds, len(census.classes))), axis=0)
        confined = spread.sum(axis=0) == 1
    if keep_classes and confined.any():
        data = data.annotate("folds", lambda info: np.where(confined[info.codes], -1, info.folds))
    return data, n_folds


def _feasible(n_folds: int, available: int, unit: str, at_most: bool) -> int:
    if n_folds > available and not (at_most and available >= 2):
        remedy = "Ask for fewer folds." if available >= 2 else "At least 2 are needed."
        raise ValueError(f"Can't make {n_folds} folds from {available} {unit}. {remedy}")
    return min(n_folds, available)


def _deal(first: np.ndarray, n_folds: int, info: RowInfo) -> np.ndarray:
    folds = np.empty_like(info.codes)
    deal_rows(info.codes, info.places, first, n_folds, folds)
    return folds


def _deal_plain(
    size: np.ndarray, key: np.ndarray, n_folds: int, info: RowInfo, earlier: np.ndarray
) -> np.ndarray:
    one_class = info._replace(codes=np.minimum(info.codes, 0))
    places = shuffled_places(size, key, one_class, earlier)
    return _deal(np.zeros(1, np.int64), n_folds, one_class._replace(places=places))


def _spread(n_folds: int, n_classes: int, info: RowInfo) -> np.ndarray:
    present = np.zeros((n_folds + 1, n_classes + 1), bool)
    present[info.folds, info.codes] = True
    return present[:-1, :-1]


def count_groups(data: Partitions, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct groups, and the rows of each class in each."""
    tallies = data.survey(partial(_tally_groups, n_classes))
    if len(tallies) == 1:
        return tallies[0]
    groups = labels.union([groups for groups, _ in tallies])
    counts = np.zeros((len(groups), n_classes), np.int64)
    for own_groups, own_counts in tallies:
        counts[labels.encode(own_groups, groups)] += own_counts
    return groups, counts


def _tally_groups(n_classes: int, info: RowInfo) -> tuple[np.ndarray, np.ndarray]:
    assert info.groups is not None
    groups = labels.distinct(info.groups, "groups", info.start)
    cells = labels.encode(info.groups, groups).astype(np.int64) * n_classes + info.codes
    counts = np.bincount(cells[info.codes >= 0], minlength=len(groups) * n_classes)
    counts = counts.reshape(-1, n_classes)
    present = counts.any(axis=1)
    return groups[present], counts[present]


def spread_groups(counts: np.ndarray, n_folds: int, rng: np.random.Generator) -> np.ndarray:
    shares = counts / counts.sum(axis=0)
    # Large groups go first, while there is room to even them out. The jitter lets repeats differ.
    order = np.argsort(-shares.max(axis=1) * rng.uniform(0.5, 1, len(shares)), kind="stable")
    folds = np.empty(len(shares), np.int32)
    deal_groups(shares, order, np.zeros((n_folds, shares.shape[1])), folds)
    return folds


def _look_up_groups(groups: np.ndarray, folds: np.ndarray, info: RowInfo) -> np.ndarray:
    assert info.groups is not None
    return np.where(info.codes >= 0, folds[labels.encode(info.groups, groups)], -1)

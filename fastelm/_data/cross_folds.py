"""Folds for the encodings that use labels: a row is encoded from other folds' rows alone."""

from functools import partial

import numpy as np

from fastelm._base import labels
from .classes import Census
from .folds import count_groups, spread_groups
from .partitions import Partitions, RowInfo
from .splits import Splits

# Enough that each can be encoded from most of the rows, and yet not from all of the others.
CROSS_FOLDS = 10


def assign_cross_folds(
    data: Partitions, census: Census, splits: Splits, supplied: bool
) -> Partitions:
    """Set `RowInfo.cross_folds`, from 0. A group is never divided.

    Folds that the caller `supplied` aren't divided either, since they may keep related rows whole.
    """
    if supplied and splits.complement:
        if not any(data.survey(_has_loose_rows)):
            return data.annotate("cross_folds", _merge_folds)
        if not data.grouped:
            return data.annotate("cross_folds", partial(_deal_loose_rows, len(splits)))
    if data.grouped:
        groups, counts = count_groups(data, len(census.classes))
        folds = spread_groups(counts, CROSS_FOLDS, np.random.default_rng(0))
        return data.annotate("cross_folds", partial(_look_up, groups, folds.astype(np.int8)))
    if splits.complement:
        return data.annotate("cross_folds", partial(_deal, census.counts.cumsum() - census.counts))
    earlier = census.partition_counts.cumsum(axis=0) - census.partition_counts
    return data.annotate("cross_folds", partial(_cut_runs, census.counts), list(earlier))


def _has_loose_rows(info: RowInfo) -> bool:
    return bool(((info.folds < 0) & (info.codes >= 0)).any())


def _look_up(groups: np.ndarray, folds: np.ndarray, info: RowInfo) -> np.ndarray:
    assert info.groups is not None
    return folds[labels.encode(info.groups, groups)]  # a row of weight 0 may get any fold


def _deal(first: np.ndarray, info: RowInfo) -> np.ndarray:
    """As stratified folds are dealt, so that each of five such folds is two of these."""
    dealt = first[info.codes]
    dealt += info.places
    dealt %= CROSS_FOLDS
    return dealt.astype(np.int8)


def _merge_folds(info: RowInfo) -> np.ndarray:
    return (info.folds % CROSS_FOLDS).astype(np.int8)


def _deal_loose_rows(n_splits: int, info: RowInfo) -> np.ndarray:
    """Rows that are in every training set share the folds that the splits leave free."""
    taken = min(n_splits, CROSS_FOLDS // 2)
    dealt = taken + info.places % (CROSS_FOLDS - taken)
    return np.where(info.folds < 0, dealt, info.folds % taken).astype(np.int8)


def _cut_runs(counts: np.ndarray, info: RowInfo, earlier: np.ndarray) -> np.ndarray:
    """These splits may be in time order, so each class is cut into runs of neighbouring rows."""
    runs = np.zeros(len(info.codes), np.int8)
    sizes = np.bincount(info.codes + 1, minlength=len(counts) + 1)
    _, *by_class = np.split(np.argsort(info.codes, kind="stable"), sizes.cumsum()[:-1])
    for rows, first, count in zip(by_class, earlier, counts, strict=True):
        runs[rows] = np.arange(first, first + len(rows)) * CROSS_FOLDS // count
    return runs

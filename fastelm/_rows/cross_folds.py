"""Folds for the encodings that use labels, and which of them may inform which.

A row is scored from other cross folds than its own. A model that is validated on some rows gets a
*version* of the scores to train on, in which those rows' labels have no part:

    rows of cross fold      0      1      2
    the final fit         1 2    0 2    0 1     each entry lists the folds that inform it
    validated on 0        1 2      2      1
    validated on 1          2    0 2    0

Splits that go forward in time need only one version, in which each period is scored from the
earlier ones.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastelm._base import labels
from .census import Census
from .partitions import Partitions, RowInfo
from .splits import (
    TRAIN,
    VALIDATE,
    ForwardInTime,
    Splits,
    are_forward,
    collect,
    count_groups,
    is_fold_count,
)

# Each cross fold has about one in this many rows, or fewer. Sparse input needs a ridge fit for each
# set of sources, of which five folds make 15, and ten 45.
_PIECES, _SPARSE_PIECES = 10, 5
_VERSIONS = 5  # further folds share them
_MOST_PATTERNS = 16  # of the sides that a row is on, under supplied splits that overlap
_EARLY_PERIODS, _LATER_PERIODS = 5, 11  # before the first validation rows, and at most after


class Sources(NamedTuple):
    sets: np.ndarray  # (sets, cross folds): each distinct set of folds that informs some rows
    chosen: np.ndarray  # (versions, cross folds), as positions in `sets`; the final fit's is first
    versions: np.ndarray  # of each split, and last the one that the final fit trains on
    are_earlier: bool = False  # whether the splits go forward in time

    @classmethod
    def of(cls, allowed: np.ndarray, versions: np.ndarray, are_earlier: bool = False) -> "Sources":
        """From allowed[version, cross fold, the cross fold that informs it]."""
        sets, chosen = np.unique(allowed.reshape(-1, allowed.shape[2]), return_inverse=True, axis=0)
        return cls(sets, chosen.reshape(allowed.shape[:2]), versions, are_earlier)


NO_SOURCES = Sources(np.ones((1, 1), bool), np.zeros((1, 1), int), np.empty(0, int))


def assign_cross_folds(
    data: Partitions, census: Census, splits: Splits, cv: Any
) -> tuple[Partitions, Sources]:
    """Set `RowInfo.cross_folds`. Each lies on one side of a split, and no group is divided."""
    times = cv.times if isinstance(cv, ForwardInTime) else None
    if splits.complement:
        data = data.annotate("cross_folds", _merge_folds)
    elif are_forward(roles := collect(data, "folds")) or times is not None:
        return _assign_periods(data, roles, times)
    else:
        data = data.with_values("cross_folds", _number_patterns(roles))
    # A supplied fold may keep related rows together, so it isn't divided.
    is_whole = splits.complement and not is_fold_count(cv)
    data, n_folds = _divide(data, census, len(splits), is_whole)

    is_unseen = np.any(data.survey(partial(_held_out, len(splits), n_folds)), axis=0)
    is_unseen, versions = np.unique(is_unseen, return_inverse=True, axis=0)
    usable = np.vstack([np.ones(n_folds, bool), ~is_unseen])
    versions = np.append(1 + versions.ravel(), 0)
    if cv is not None and not splits.are_averaged:
        # Members will learn from all the rows. They get a copy, in which crosses may be blanked.
        usable, versions[-1] = np.vstack([usable, usable[0]]), len(usable)
    return data, Sources.of(usable[:, None] & ~np.eye(n_folds, dtype=bool), versions)


def _merge_folds(info: RowInfo) -> np.ndarray:
    """0 is for the rows that are in every training set."""
    return np.where(info.folds < 0, 0, 1 + info.folds % _VERSIONS).astype(np.int8)


def _number_patterns(roles: np.ndarray) -> np.ndarray:
    """Rows get one number if they are on the same side of as many last splits as there is room for.

    An earlier split then has fewer cross folds to be informed by, or none.
    """
    patterns = np.zeros(len(roles), np.int8)
    for role in roles.T[::-1]:
        found, finer = np.unique(2 * patterns + (role == TRAIN), return_inverse=True)
        if len(found) > _MOST_PATTERNS:
            break
        patterns = finer.astype(np.int8)
    return patterns


def _divide(
    data: Partitions, census: Census, n_splits: int, is_whole: bool
) -> tuple[Partitions, int]:
    """Cut large cross folds up, or their rows would have few others to be scored from."""
    sizes = np.sum(data.survey(_count_rows), axis=0)
    wanted = (_SPARSE_PIECES if data.columns()[1] else _PIECES) * sizes / sizes.sum()
    pieces = np.where(sizes > 0, wanted.round().clip(1), 0)
    if is_whole:
        pieces[1:] = sizes[1:] > 0
    groups = count_groups(data, len(census.classes))[0] if data.grouped else None
    cut = partial(_cut, pieces.astype(np.int64), n_splits, groups)
    return data.annotate("cross_folds", lambda info: info.by_blocks(cut)), int(pieces.sum())


def _count_rows(info: RowInfo) -> np.ndarray:
    return np.bincount(info.cross_folds[info.codes >= 0], minlength=_MOST_PATTERNS)


def _cut(pieces: np.ndarray, n_splits: int, groups: np.ndarray | None, info: RowInfo) -> np.ndarray:
    """Stratified folds are dealt by the places' remainders, so their quotients are used here."""
    folds = (pieces.cumsum() - pieces).astype(np.int8)[info.cross_folds]
    if pieces.max() > 1:
        keys = info.places // n_splits
        if groups is not None and info.groups is not None:
            keys = labels.encode(info.groups, groups)
        folds += (keys % pieces.clip(1)[info.cross_folds]).astype(np.int8)
    return np.where(info.codes >= 0, folds, np.int8(0))


def _held_out(n_splits: int, n_folds: int, info: RowInfo) -> np.ndarray:
    """(splits, cross folds): whether the cross fold has a row that the split doesn't train on."""
    found, counted = np.zeros((n_splits + 1, n_folds), bool), info.codes >= 0
    if info.folds.ndim == 1:
        found[info.folds[counted], info.cross_folds[counted]] = True
    else:
        for split, role in enumerate(info.folds.T):
            found[split, info.cross_folds[counted & (role != TRAIN)]] = True
    return found[:-1]


def _assign_periods(
    data: Partitions, roles: np.ndarray, times: np.ndarray | None
) -> tuple[Partitions, Sources]:
    """A period is what one split validates. The rows before the first are cut into several.

    Those have no times under supplied splits, which are taken to follow the order of the rows.
    """
    n_splits, is_validated = roles.shape[1], roles == VALIDATE
    n_later = min(n_splits, _LATER_PERIODS)
    later = _EARLY_PERIODS + is_validated.argmax(axis=1) * n_later // n_splits
    is_early = ~is_validated.any(axis=1) & (roles == TRAIN).any(axis=1)
    periods = np.where(is_validated.any(axis=1), later, _EARLY_PERIODS + n_later - 1).astype(
        np.int8
    )
    early = np.flatnonzero(is_early) if times is None else times[is_early]
    starts = np.sort(early)[np.arange(1, _EARLY_PERIODS) * len(early) // _EARLY_PERIODS]
    periods[is_early] = starts.searchsorted(early, "right")
    earlier = np.tri(_EARLY_PERIODS + n_later, k=-1, dtype=bool)
    sources = Sources.of(earlier[None], np.zeros(n_splits + 1, int), are_earlier=True)
    return data.with_values("cross_folds", periods), sources

"""Find equal rows. Merge those that were repeated or oversampled with their copies.

A row whose copy is in training gets a score that new rows never will. But rows of a few discrete
columns are equal by chance, as new rows will be too, and those must stay on both sides of a fold.
"""

import operator
from functools import partial
from typing import NamedTuple

import numpy as np

from fastelm._base.pool import Pool
from fastelm._data.arrays import BLOCK_CELLS, Features, Raw, is_sparse
from fastelm._data.row_identity import (
    dense_cells,
    id_columns,
    nonzero_cells,
    row_hashes,
    without_columns,
)
from fastelm._data.tables import as_features
from .census import Census, count_classes
from .partitions import Partitions, RowInfo
from .sample import Sample
from .splits import TRAIN, VALIDATE

# A class has copies if this share of its distinct rows does, or if they are this share of its rows.
_LEAST_SHARE, _LEAST_ROW_SHARE = 0.1, 0.25
_HARMLESS_SHARE = 0.5  # of the commonest class's distinct rows, if no other class has copies
_BEYOND_CHANCE = 20  # times as many copies as independent columns would give a row
_MOST_CONTESTED = 0.5  # of the rarest class's distinct rows, that other classes have too
_FEWEST_KINDS = 20  # for the pattern of their counts to show anything
# Copying leaves under this part of the lone rows that are expected, if at least so many are.
_LONE_PART, _LEAST_LONE_SHARE = 0.5, 0.25
_MOST_COMPARED, _FEWEST_COMPARED = 4_096, 64  # rows; the second is for the widest
# A row with this many times its class's usual copies was common before it was copied.
_COMMON = 8

_ODD = np.uint64(0xBF58476D1CE4E5B9)
FEWEST_SPARE = 5  # rows that repeat an earlier one, for repeats to matter


class Repeats(NamedTuple):
    """Rows of a sample are of one kind if their features and their y are equal.

    `kinds` has each row's kind. The other arrays have a value for each kind.
    """

    kinds: np.ndarray
    keys: np.ndarray  # sorted, as `row_keys` gives them
    first: np.ndarray
    counts: np.ndarray
    is_divided: np.ndarray  # whether some split has it on both sides
    hashes: np.ndarray  # of its features alone
    ids: tuple[str, ...]  # the columns that don't count


def row_keys(
    features: Features, info: RowInfo, rows: np.ndarray, ids: tuple[str, ...]
) -> np.ndarray:
    return row_hashes(features, rows, ids) + y_hashes(info.codes[rows], info.targets(rows))


def y_hashes(codes: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Targets' hashes are stirred, or a target could trade places with a feature unnoticed."""
    if not targets.shape[1]:
        return codes.astype(np.uint64)
    return dense_cells(targets).sum(axis=1) * _ODD


def find_repeats(raw: Raw, sample: Sample) -> Repeats | None:
    """None if there are hardly any."""
    hashes = row_hashes(as_features(raw), None, ids := id_columns(raw, sample.text))
    keys = hashes + y_hashes(sample.codes, sample.targets)
    if np.count_nonzero(np.diff(np.sort(keys)) == 0) < FEWEST_SPARE:
        return None
    keys, first, kinds, counts = np.unique(keys, True, True, True)
    is_divided = _on_both_sides(kinds, len(keys), sample.folds)
    return Repeats(kinds, keys, first, counts, is_divided, hashes[first], ids)


def _on_both_sides(kinds: np.ndarray, n_kinds: int, folds: np.ndarray) -> np.ndarray:
    if folds.ndim == 1:
        any_fold = np.empty(n_kinds, folds.dtype)
        any_fold[kinds] = folds
        return np.bincount(kinds, folds != any_fold[kinds]) > 0
    sides = np.zeros((n_kinds, folds.shape[1]), folds.dtype)
    np.bitwise_or.at(sides, kinds, folds)
    return (sides == TRAIN | VALIDATE).any(axis=1)


class Copies(NamedTuple):
    codes: np.ndarray  # of the classes that have them on both sides of a split
    keys: np.ndarray  # of rows that can't be common by chance, however often they occur
    ids: tuple[str, ...]  # the columns that the keys leave out


def find_copies(raw: Raw, sample: Sample, repeats: Repeats | None, census: Census) -> Copies | None:
    if repeats is None:
        return None
    if census.n_targets and not census.is_regression:
        return _first_labels_copies(raw, sample, census)
    codes, kind_codes = sample.codes, sample.codes[repeats.first]
    support, hashes = np.bincount(kind_codes), repeats.hashes
    is_rare, common = kind_codes == support.argmin(), int(support.argmax())
    is_contested = np.isin(hashes[is_rare], hashes[~is_rare], kind="sort")
    if census.n_targets:  # the same features with other targets
        _, alike, n_alike = np.unique(hashes, return_inverse=True, return_counts=True)
        is_contested = n_alike[alike] > 1
    # The smaller the sample's part of a class, the fewer of its copies meet there.
    least_shares = _LEAST_SHARE * np.bincount(codes) / census.counts
    spare = np.bincount(kind_codes, repeats.is_divided * (repeats.counts - 1))
    features, has_copies, is_harmful = as_features(without_columns(raw, repeats.ids)), [], False
    keys = [np.empty(0, np.uint64)]
    for code in np.flatnonzero(spare >= np.maximum(FEWEST_SPARE, least_shares * support)):
        rows, share, row_share = np.flatnonzero(codes == code), 0.0, 0.0
        if _common_factor(repeats.counts[kind_codes == code]) > 1 or _lacks_lone_rows(
            features, rows, np.flatnonzero(codes == common), repeats
        ):
            share = 1.0
        elif is_contested.mean() < _MOST_CONTESTED:
            share, row_share, kinds = _unlikely_repeats(features, rows, repeats)
            keys += [] if code == common else [repeats.keys[kinds]]
        is_heavy = code != common and row_share >= _LEAST_ROW_SHARE
        has_copies += [code] if is_heavy or share >= least_shares[code] else []
        is_harmful |= is_heavy or share >= (_HARMLESS_SHARE if code == common else _LEAST_SHARE)
    return Copies(np.array(has_copies), np.concatenate(keys), repeats.ids) if is_harmful else None


def _first_labels_copies(raw: Raw, sample: Sample, census: Census) -> Copies | None:
    """Each label is tested by itself, since an oversampled one's copies scatter over the strata."""
    stands_for = (census.counts / np.bincount(sample.codes))[sample.codes]
    for target in sample.targets.T:
        own = sample._replace(codes=(target > 0).astype(np.int32), targets=sample.targets[:, :0])
        if (counts := np.bincount(own.codes, stands_for, 2)).all():
            of_label = Census(np.arange(2), counts[None], counts)
            if copies := find_copies(raw, own, find_repeats(raw, own), of_label):
                return copies
    return None


def _common_factor(counts: np.ndarray) -> int:
    """How many times over all the rows were repeated."""
    return int(np.gcd.reduce(counts)) if len(counts) >= _FEWEST_KINDS else 1


def _lacks_lone_rows(
    features: Features, rows: np.ndarray, common_rows: np.ndarray, repeats: Repeats
) -> bool:
    """Whether few of a class's distinct rows occur just once, though many do both in the commonest
    class and among shuffles of its own columns. This shows oversampling in discrete columns."""
    rng, kinds = np.random.default_rng(0), repeats.kinds
    if len(np.unique(kinds[rows])) < _FEWEST_KINDS:
        return False
    bar = max(_LEAST_LONE_SHARE, _lone_share(kinds[rows]) / _LONE_PART)
    if _lone_share(kinds[rng.permutation(common_rows)[: len(rows)]]) < bar:
        return False
    raw = features.take(rows)
    if raw.shape[0] * raw.shape[1] > 8 * BLOCK_CELLS:  # rows so wide are never equal by chance
        return False
    cells = dense_cells(raw.toarray() if is_sparse(raw) else raw)
    return _lone_share(rng.permuted(cells, axis=0).sum(axis=1)) >= bar


def _lone_share(keys: np.ndarray) -> float:
    return float(np.mean(np.unique(keys, return_counts=True)[1] == 1))


def _unlikely_repeats(
    features: Features, rows: np.ndarray, repeats: Repeats
) -> tuple[float, float, np.ndarray]:
    """Find the repeats in a class that chance doesn't explain.

    Returns the share of its distinct rows that are so repeated, the share of all its rows that
    are their spare copies, and their kinds.
    """
    first = features.take(rows[:1])
    n_compared = BLOCK_CELLS // (1 if is_sparse(first) else first.shape[1])
    compared = rows[:: -(-len(rows) // min(_MOST_COMPARED, max(_FEWEST_COMPARED, n_compared)))]
    kinds = repeats.kinds[compared]
    counts, by_chance = repeats.counts[kinds], len(rows) * _chances(features.take(compared))
    is_copy = repeats.is_divided[kinds] & (_BEYOND_CHANCE * by_chance < counts - 1)
    row_share = float(np.mean(is_copy * (1 - 1 / counts)))
    share = np.average(is_copy, weights=1 / counts) * (len(rows) * row_share >= FEWEST_SPARE)
    return float(share), row_share, kinds[is_copy]


def _chances(raw: Raw) -> np.ndarray:
    """Each row's chance if columns were independent. Zeros don't count: one-hot ones aren't."""
    rows, cells = nonzero_cells(raw)
    _, kinds, counts = np.unique(cells, return_inverse=True, return_counts=True)
    return np.exp(np.bincount(rows, np.log(counts[kinds] / raw.shape[0]), raw.shape[0]))


def merge_copies(
    data: Partitions, census: Census, copies: Copies, pool: Pool
) -> tuple[Partitions, Census]:
    """Give each row's first copy the weight of all, so that they are in one fold and all count.

    The mean weight of a row stays as it was, since encodings take whole weights as counts.
    """
    parts = data.reduce(partial(_hash, copies.ids), operator.add, pool)
    ends = np.cumsum([len(part[0]) for part in parts])
    keys, codes, weight = map(np.concatenate, zip(*parts, strict=True))
    del parts
    for code in range(len(census.classes)):
        rows = np.flatnonzero(codes == code)
        rows = rows[np.argsort(keys[rows], kind="stable")]
        starts = np.flatnonzero(np.append(True, np.diff(keys[rows]) != 0))
        counts = np.diff(starts, append=len(rows))
        if (factor := _common_factor(counts)) > 1 or code not in copies.codes:
            n_kept = counts // factor
        else:
            usual = int(np.median(counts))
            is_lone = np.isin(keys[rows[starts]], copies.keys, kind="sort")
            n_kept = np.where(is_lone | (counts < _COMMON * usual), 1, counts // usual)
        if n_kept.sum() < len(rows):
            is_kept = np.arange(len(rows)) < np.repeat(starts + n_kept, counts)
            totals = np.add.reduceat(weight[rows], starts)
            weight[rows] = is_kept * np.repeat(totals / n_kept, counts)
    weight /= len(weight) / np.count_nonzero(weight)
    data = data.annotate("weight", _reweigh, np.split(weight, ends[:-1]))
    data = data.annotate("codes", _without_weightless)
    merged = count_classes(data, census.classes, census.n_targets, census.units)
    return data, merged._replace(n_copies=census.counts - merged.counts)


def _hash(
    ids: tuple[str, ...], features: Features, info: RowInfo, pool: Pool
) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    rows = np.flatnonzero(info.codes >= 0)
    return [(row_keys(features, info, rows, ids), info.codes[rows], info.weights(rows))]


def _without_weightless(info: RowInfo) -> np.ndarray:
    return np.where(info.weight == 0, -1, info.codes)


def _reweigh(info: RowInfo, merged: np.ndarray) -> np.ndarray:
    weight = np.zeros(len(info.codes))
    weight[info.codes >= 0] = merged
    return weight

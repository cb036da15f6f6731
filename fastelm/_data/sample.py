"""The bounded sample that is held in memory: all rows of small data, and all of a rare class."""

import operator
from functools import partial
from typing import NamedTuple

import numpy as np

from fastelm._base.labels import distinct, encode
from fastelm._base.pool import Pool
from .classes import Census
from .features import Features, Raw
from .inputs import concat
from .partitions import Partitions, RowInfo

SAMPLE_ROWS = 40_000
_CROSS_FOLDS = 5


class Sample(NamedTuple):
    codes: np.ndarray
    weight: np.ndarray  # scaled up so that each class keeps its total over all rows
    folds: np.ndarray
    groups: np.ndarray | None
    complete: bool  # whether it is all the rows


def class_quotas(counts: np.ndarray) -> np.ndarray:
    """Equal shares of the sample, where what a small class can't use goes to the larger ones."""
    ordered = np.sort(counts)
    smaller = ordered.cumsum() - ordered
    cap = ((SAMPLE_ROWS - smaller) // np.arange(len(counts), 0, -1)).max()
    return np.minimum(counts, cap)


def draw_sample(data: Partitions, census: Census, pool: Pool) -> tuple[Raw, Sample]:
    quotas = class_quotas(census.counts)
    taken = data.reduce(partial(_take, census, quotas), operator.add, pool)
    raws, groups, *columns = zip(*taken, strict=True)
    codes, weight, folds = map(np.concatenate, columns)
    complete = bool((quotas == census.counts).all())
    if not complete:
        weight *= (census.weights / np.bincount(codes, weight))[codes]
    raw = raws[0] if len(raws) == 1 else concat(list(raws))
    all_groups = np.concatenate(groups) if data.grouped else None
    return raw, Sample(codes, weight, folds, all_groups, complete)


def _take(
    census: Census, quotas: np.ndarray, features: Features, info: RowInfo, pool: Pool
) -> list[tuple[Raw, np.ndarray | None, np.ndarray, np.ndarray, np.ndarray]]:
    """A row is taken if its place is within its allowance, which is its class's quota.

    Under uneven weights half of the quota is dealt by weight, so that a few heavy rows
    aren't lost. Dividing by a row's chance of being taken keeps the sample unbiased.
    """
    counts, codes = census.counts, info.codes
    if info.weight is None:
        rows = np.flatnonzero(info.places < quotas[codes])
        weight = np.ones(len(rows))
    else:
        allowance = (0.5 * counts / census.weights)[codes] * info.weight + 0.5
        allowance *= np.where(quotas < counts, quotas, np.inf)[codes]
        rows = np.flatnonzero((codes >= 0) & (info.places + 0.5 < allowance))
        weight = info.weight[rows] / np.minimum(1, allowance[rows] / counts[codes[rows]])
    groups = None if info.groups is None else info.groups[rows]
    return [(features.take(rows), groups, codes[rows], weight, info.folds[rows])]


def cross_fitting_folds(sample: Sample) -> np.ndarray:
    """Folds for the encodings that use labels. No row may be encoded from its own group."""
    folds = sample.folds
    if folds.ndim == 1 and (sample.groups is None or folds.min() >= 0):
        return folds
    if sample.groups is not None:
        return encode(sample.groups, distinct(sample.groups, "groups")) % _CROSS_FOLDS
    # These splits may be in time order, so each class is cut into runs of neighbouring rows.
    runs = np.empty(len(folds), int)
    for code, count in enumerate(np.bincount(sample.codes)):
        runs[sample.codes == code] = np.arange(count) * _CROSS_FOLDS // count
    return runs

"""The bounded sample that is held in memory: all rows of small data, and all of a rare class."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastelm._base.pool import Pool
from fastelm._data.arrays import Features, Raw
from fastelm._data.constraints import Constraints
from fastelm._data.tables import concat
from .census import Census
from .cross_folds import NO_SOURCES, Sources
from .partitions import Partitions, RowInfo

SAMPLE_ROWS = 40_000
Read = Callable[[Features, RowInfo, np.ndarray, Pool], Any]  # the array is the rows to take


class Sample(NamedTuple):
    codes: np.ndarray
    weight: np.ndarray  # scaled up so that each class keeps its total over all rows
    folds: np.ndarray
    cross_folds: np.ndarray  # all 0 if the method has none
    groups: np.ndarray | None
    complete: bool  # whether it is all the rows
    targets: np.ndarray  # as `RowInfo.targets` gives them
    exposure: np.ndarray | None = None
    sources: Sources = NO_SOURCES  # of the cross folds
    clock: str | None = None  # the date column that says when each row came
    text: tuple[str, ...] = ()  # the columns of free text
    constraints: Constraints | None = None


def class_quotas(counts: np.ndarray, size: int) -> np.ndarray:
    """Equal shares of the sample, where what a small class can't use goes to the larger ones."""
    ordered = np.sort(counts)
    smaller = ordered.cumsum() - ordered
    cap = ((size - smaller) // np.arange(len(counts), 0, -1)).max()
    return np.minimum(counts, cap)


def draw_sample(data: Partitions, census: Census, size: int, pool: Pool) -> tuple[Raw, Sample]:
    raws, sample = take_sample(
        data, census, size, lambda features, _, rows, pool: features.take(rows), pool
    )
    return raws[0] if len(raws) == 1 else concat(raws), sample


def take_sample(
    data: Partitions, census: Census, size: int, read: Read, pool: Pool
) -> tuple[list[Any], Sample]:
    """About `size` rows, and what `read` makes of each partition's. A larger size only adds."""
    quotas = class_quotas(census.counts, size)
    taken = data.reduce(partial(_take, census, quotas, read), operator.add, pool)
    parts, groups, exposures, *columns = zip(*taken, strict=True)
    codes, weight, folds, cross_folds, targets = map(np.concatenate, columns)
    complete = bool((quotas == census.counts).all())
    if not complete:
        weight *= (census.weights / np.bincount(codes, weight))[codes]
    all_groups = np.concatenate(groups) if data.grouped else None
    exposure = None if exposures[0] is None else np.concatenate(exposures)
    sample = Sample(codes, weight, folds, cross_folds, all_groups, complete, targets, exposure)
    return list(parts), sample


def sampled_rows(
    census: Census, quotas: np.ndarray, info: RowInfo
) -> tuple[np.ndarray, np.ndarray]:
    """A partition's rows whose places are within their class's quota, and their weights.

    Under uneven weights half of the quota is dealt by weight, so that a few heavy rows
    aren't lost. Dividing by a row's chance of being taken keeps the sample unbiased.
    """
    counts, codes = census.counts, info.codes
    if info.weight is None:
        rows = np.flatnonzero(info.by_blocks(lambda own: own.places < quotas[own.codes]))
        return rows, np.ones(len(rows))
    allowance = (0.5 * counts / census.weights)[codes] * info.weight + 0.5
    allowance *= np.where(quotas < counts, quotas, np.inf)[codes]
    rows = np.flatnonzero((codes >= 0) & (info.places + 0.5 < allowance))
    return rows, info.weight[rows] / np.minimum(1, allowance[rows] / counts[codes[rows]])


def _take(
    census: Census, quotas: np.ndarray, read: Read, features: Features, info: RowInfo, pool: Pool
) -> list[tuple[Any, ...]]:
    rows, weight = sampled_rows(census, quotas, info)
    groups, exposure = (None if own is None else own[rows] for own in (info.groups, info.exposure))
    part = read(features, info, rows, pool)
    folds = info.folds[rows], info.cross_folds_of(rows)
    return [(part, groups, exposure, info.codes[rows], weight, *folds, info.targets(rows))]


def resample(weight: np.ndarray, size: int) -> np.ndarray:
    """Positions that come as often as their weights say, to within one, in a fixed shuffle."""
    shuffled = np.random.default_rng(0).permutation(len(weight))
    reached = weight[shuffled].cumsum()
    return shuffled[reached.searchsorted((np.arange(size) + 0.5) / size * reached[-1])]


def thin_sample(sample: Sample, size: int) -> tuple[np.ndarray, Sample]:
    """About `size` rows of the sample, in equal class quotas: their positions, and their sample."""
    rows = thinned_rows(sample.codes, size)
    codes, weight = sample.codes[rows], sample.weight[rows]
    weight *= (np.bincount(sample.codes, sample.weight) / np.bincount(codes, weight))[codes]
    taken: list[Any] = [own[rows] if isinstance(own, np.ndarray) else own for own in sample]
    return rows, Sample(*taken)._replace(weight=weight, complete=False)


def thinned_rows(codes: np.ndarray, size: int) -> np.ndarray:
    counts = np.bincount(codes)
    quotas = class_quotas(counts, max(size, len(counts)))
    shuffled = np.random.default_rng(0).permutation(len(codes))
    by_class = shuffled[np.argsort(codes[shuffled], kind="stable")]
    places = np.arange(len(codes)) - np.repeat(counts.cumsum() - counts, counts)
    return np.sort(by_class[places < np.repeat(quotas, counts)])

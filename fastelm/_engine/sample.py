"""The bounded sample that is held in memory: all rows of small data, and all of a rare class."""

import operator
from dataclasses import dataclass
from functools import partial

import numpy as np

from fastelm._engine.classes import Census
from fastelm._engine.dataset import Dataset, Targets
from fastelm._features import Features, Raw, concat
from fastelm._runtime.pool import Pool

SAMPLE_ROWS = 50_000


@dataclass(frozen=True)
class Sample:
    codes: np.ndarray
    weight: np.ndarray  # scaled up so that each class keeps its total over all rows
    folds: np.ndarray
    complete: bool  # whether it is all the rows


def class_quotas(counts: np.ndarray) -> np.ndarray:
    """Equal shares of the sample, where what a small class can't use goes to the larger ones."""
    ordered = np.sort(counts)
    smaller = ordered.cumsum() - ordered
    cap = ((SAMPLE_ROWS - smaller) // np.arange(len(counts), 0, -1)).max()
    return np.minimum(counts, cap)


def draw_sample(data: Dataset, census: Census, pool: Pool) -> tuple[Raw, Sample]:
    quotas = class_quotas(census.counts)
    pieces = data.reduce(partial(_take, quotas), operator.add, pool)
    raws, *columns = zip(*pieces, strict=True)
    codes, weight, folds = map(np.concatenate, columns)
    complete = bool((quotas == census.counts).all())
    if not complete:
        weight *= (census.weights / np.bincount(codes, weight))[codes]
    raw = raws[0] if len(raws) == 1 else concat(list(raws))
    return raw, Sample(codes, weight, folds, complete)


def _take(
    quotas: np.ndarray, features: Features, targets: Targets, pool: Pool
) -> list[tuple[Raw, np.ndarray, np.ndarray, np.ndarray]]:
    rows = np.flatnonzero((targets.codes >= 0) & (targets.places < quotas[targets.codes]))
    return [(features.take(rows), targets.codes[rows], targets.weights(rows), targets.folds[rows])]


def sort_rows(Z: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An order by class and content, and the number of distinct rows in each class.

    Rows are drawn along this order, and sizes are set by these counts. So neither depends on the
    order of the input, or on whether a row is repeated or weighted.
    """
    keys = Z @ np.sin(np.arange(1.0, Z.shape[1] + 1) ** 2)
    order = np.lexsort((keys, codes))
    new = (np.diff(keys[order], prepend=-np.inf) > 1e-11) | (np.diff(codes[order], prepend=-1) > 0)
    return order, np.bincount(codes[order], new)

"""Passes over labelled rows: those of the sample, or all of them, wherever they are."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol, Self, TypeVar

import numpy as np

from fastelm._base.forking import cached_property
from fastelm._base.pool import Pool
from fastelm._data.features import Features, Raw
from fastelm._rows.partitions import Partitions, RowInfo
from .supervision import Supervision, TallyShape, are_whole, fewer_targets

# Enough to spread the cost of naming a block's levels, which take some 30 MB if all differ.
TABLE_BLOCK_ROWS = 1 << 17


class Counter(Protocol):
    """A summary of rows. A row of weight 0 must leave no trace in it."""

    def add(self, raw: Raw, labels: Supervision) -> None: ...

    def merge(self, other: Self) -> Self: ...


AnyCounter = TypeVar("AnyCounter", bound=Counter)


class Passes(ABC):
    @abstractmethod
    def count(self, empty: Callable[[], AnyCounter], block_rows: int) -> AnyCounter:
        """Show every row, once, to a counter made by `empty`."""


@dataclass
class SamplePasses(Passes):
    raw: Raw
    labels: Supervision

    def count(self, empty: Callable[[], AnyCounter], block_rows: int) -> AnyCounter:
        counter = empty()
        counter.add(self.raw, self.labels)
        return counter


@dataclass
class FullPasses(Passes):
    data: Partitions
    n_classes: int
    shape: TallyShape
    pool: Pool

    def count(self, empty: Callable[[], AnyCounter], block_rows: int) -> AnyCounter:
        summarise = partial(_count_partition, empty, block_rows, self.shape, self._units)
        return self.data.reduce(summarise, _merge, self.pool)

    @cached_property
    def _units(self) -> np.ndarray:
        """The observations that a weight of 1 stands for, in each class, as `supervise` has it."""
        whole, rows, weight = zip(*self.data.survey(partial(_weigh, self.n_classes)), strict=True)
        return np.ones(self.n_classes) if all(whole) else np.sum(rows, 0) / np.sum(weight, 0)


def _weigh(n_classes: int, info: RowInfo) -> tuple[bool, np.ndarray, np.ndarray]:
    if info.weight is None:
        return True, np.empty(0), np.empty(0)
    rows, weight = (np.bincount(info.codes + 1, w, n_classes + 1)[1:] for w in (None, info.weight))
    return are_whole(info.weight), rows, weight


def _count_partition(
    empty: Callable[[], AnyCounter],
    block_rows: int,
    shape: TallyShape,
    units: np.ndarray,
    features: Features,
    info: RowInfo,
    pool: Pool,
) -> AnyCounter:
    counter, (n_folds, n_codes, n_targets) = empty(), shape
    for span, raw in features.placed_blocks(block_rows):
        classes, weight = info.codes[span], info.weights(span)
        folds = info.cross_folds[span] if n_folds > 1 else np.zeros(len(weight), np.int8)
        targets = fewer_targets(np.where(weight[:, None] > 0, info.targets(span), 0))[:, :n_targets]
        counts = weight * units[classes]
        counter.add(raw, Supervision(classes % n_codes, n_codes, weight, counts, folds, targets))
    return counter


def _merge(first: AnyCounter, second: AnyCounter) -> AnyCounter:
    return first.merge(second)

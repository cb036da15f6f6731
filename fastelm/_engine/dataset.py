"""Training rows as a sequence of partitions. Every stage reads them through this interface.

A local dataset has one partition, whose features may stream from disk. A Dask dataset has many,
each on some worker. Either way a stage sends a function to the rows and gets a summary back.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import numpy as np

from fastelm._features import Features, Raw, as_features
from fastelm._labels import as_column, as_weights
from fastelm._runtime.pool import Pool

Summary = TypeVar("Summary")
_unset = partial(np.empty, 0)


@dataclass(frozen=True)
class Targets:
    """All that a partition knows of its rows besides their features. Stages fill in the rest."""

    start: int
    y: np.ndarray
    weight: np.ndarray | None
    groups: np.ndarray | None
    codes: np.ndarray = field(default_factory=_unset)  # class, or -1 where the weight is 0
    places: np.ndarray = field(default_factory=_unset)  # place in the shuffle of the row's class
    folds: np.ndarray = field(default_factory=_unset)  # see `splits`

    def weights(self, rows: np.ndarray) -> np.ndarray:
        return np.ones(len(rows)) if self.weight is None else self.weight[rows]


def check_targets(n_rows: int, y: Any, weight: Any, groups: Any, start: int = 0) -> Targets:
    return Targets(
        start,
        as_column(y, "y", n_rows),
        as_weights(weight, n_rows, start),
        None if groups is None else as_column(groups, "groups", n_rows),
    )


class Dataset(ABC):
    sizes: list[int]  # rows in each partition
    grouped: bool

    @property
    def n_rows(self) -> int:
        return sum(self.sizes)

    def cut(self, values: np.ndarray) -> list[np.ndarray]:
        """Split an array with an entry for each row into one for each partition."""
        return np.split(values, np.cumsum(self.sizes)[:-1])

    @abstractmethod
    def survey(self, function: Callable[[Targets], Summary]) -> list[Summary]:
        """Summarise each partition's targets, without reading its features."""

    @abstractmethod
    def annotate(self, function: Callable[..., Targets], *arguments: Sequence[Any]) -> "Dataset":
        """Replace each partition's targets by function(targets, its item of each argument)."""

    @abstractmethod
    def reduce(
        self,
        function: Callable[[Features, Targets, Pool], Summary],
        merge: Callable[[Summary, Summary], Summary],
        pool: Pool,
    ) -> Summary:
        """Summarise each partition, and merge neighbours in a fixed order."""


class LocalDataset(Dataset):
    def __init__(self, features: Features, targets: Targets) -> None:
        self.features = features
        self.targets = targets
        self.sizes = [features.n_rows]
        self.grouped = targets.groups is not None

    def survey(self, function: Callable[[Targets], Summary]) -> list[Summary]:
        return [function(self.targets)]

    def annotate(self, function: Callable[..., Targets], *arguments: Sequence[Any]) -> Dataset:
        return LocalDataset(self.features, function(self.targets, *(a[0] for a in arguments)))

    def reduce(
        self,
        function: Callable[[Features, Targets, Pool], Summary],
        merge: Callable[[Summary, Summary], Summary],
        pool: Pool,
    ) -> Summary:
        return function(self.features, self.targets, pool)


def local_dataset(X: Any, y: Any, sample_weight: Any, groups: Any) -> LocalDataset:
    features = as_features(X)
    targets = check_targets(features.n_rows, y, sample_weight, groups)
    features.check()
    return LocalDataset(features, targets)


def block_rows(width: int) -> int:
    """Rows to read at a time: at most 8 MB of them. This never depends on `n_jobs`."""
    return max(64, min(32_768, 2**20 // width))


def positioned_chunks(features: Features, max_rows: int) -> Iterator[tuple[slice, Raw]]:
    start = 0
    for raw in features.chunks(max_rows):
        yield slice(start, start + raw.shape[0]), raw
        start += raw.shape[0]

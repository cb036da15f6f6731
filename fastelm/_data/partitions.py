"""Training rows as a sequence of partitions. Every stage reads them through this interface.

Local input is one partition, whose features may stream from disk. Dask input has many, each on
some worker. Either way a stage sends a function to the rows and gets a summary back.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import numpy as np

from fastelm._base.labels import as_column, as_weights
from fastelm._base.pool import Pool

from .features import Features
from .inputs import as_features

Summary = TypeVar("Summary")
_unset = partial(np.empty, 0)


@dataclass(frozen=True)
class RowInfo:
    """All that a partition knows of its rows besides their features. Stages fill in the rest."""

    start: int
    y: np.ndarray
    weight: np.ndarray | None
    groups: np.ndarray | None
    codes: np.ndarray = field(default_factory=_unset)  # class, or -1 where the weight is 0
    places: np.ndarray = field(default_factory=_unset)  # place in the shuffle of the row's class
    folds: np.ndarray = field(default_factory=_unset)  # see `splits`

    def weights(self, rows: np.ndarray | slice) -> np.ndarray:
        return np.ones(len(self.y[rows])) if self.weight is None else self.weight[rows]


def check_row_info(n_rows: int, y: Any, weight: Any, groups: Any, start: int = 0) -> RowInfo:
    return RowInfo(
        start,
        as_column(y, "y", n_rows),
        as_weights(weight, n_rows, start),
        None if groups is None else as_column(groups, "groups", n_rows),
    )


class Partitions(ABC):
    sizes: list[int]  # rows in each partition
    grouped: bool

    @property
    def n_rows(self) -> int:
        return sum(self.sizes)

    def cut(self, values: np.ndarray) -> list[np.ndarray]:
        """Split an array with an entry for each row into one for each partition."""
        return np.split(values, np.cumsum(self.sizes)[:-1])

    @abstractmethod
    def survey(self, function: Callable[[RowInfo], Summary]) -> list[Summary]:
        """Summarise each partition's `RowInfo`, without reading its features."""

    @abstractmethod
    def annotate(self, function: Callable[..., RowInfo], *arguments: Sequence[Any]) -> "Partitions":
        """Replace each partition's `RowInfo` by function(info, its item of each argument)."""

    @abstractmethod
    def reduce(
        self,
        function: Callable[[Features, RowInfo, Pool], Summary],
        merge: Callable[[Summary, Summary], Summary],
        pool: Pool,
    ) -> Summary:
        """Summarise each partition, and merge neighbours in a fixed order."""


class LocalPartitions(Partitions):
    def __init__(self, features: Features, info: RowInfo) -> None:
        self.features = features
        self.info = info
        self.sizes = [features.n_rows]
        self.grouped = info.groups is not None

    def survey(self, function: Callable[[RowInfo], Summary]) -> list[Summary]:
        return [function(self.info)]

    def annotate(self, function: Callable[..., RowInfo], *arguments: Sequence[Any]) -> Partitions:
        return LocalPartitions(self.features, function(self.info, *(a[0] for a in arguments)))

    def reduce(
        self,
        function: Callable[[Features, RowInfo, Pool], Summary],
        merge: Callable[[Summary, Summary], Summary],
        pool: Pool,
    ) -> Summary:
        return function(self.features, self.info, pool)


def local_partitions(X: Any, y: Any, sample_weight: Any, groups: Any) -> LocalPartitions:
    features = as_features(X)
    info = check_row_info(features.n_rows, y, sample_weight, groups)
    features.check()
    return LocalPartitions(features, info)

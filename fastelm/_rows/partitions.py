"""Training rows as a sequence of partitions. Every stage reads them through this interface.

Local input is one partition, whose features may stream from disk. Dask input has many, each on
some worker. Either way a stage sends a function to the rows and gets a summary back.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from enum import Enum
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fastelm._base.errors import ParameterError, named
from fastelm._base.labels import as_column, as_weights
from fastelm._base.pool import SHORT_TASK, Pool
from fastelm._data.arrays import Features, is_sparse
from fastelm._data.tables import Records, as_features
from .targets import LARGEST_TARGET, Units

_BLOCK_ROWS = 1 << 20


class _Labels(Enum):
    NONE = 0


UNLABELLED = _Labels.NONE  # in place of y, where None would be the caller's mistake


class RowInfo(NamedTuple):
    """All that a partition knows of its rows besides their features. Stages fill in the rest."""

    start: int
    y: np.ndarray  # class labels; or (rows, columns) of numbers, or of 0/1 labels
    weight: np.ndarray | None
    groups: np.ndarray | None
    exposure: np.ndarray | None = None  # y has been divided by it, and the weight multiplied
    codes: np.ndarray = np.empty(0)  # class, or -1 where the weight is 0
    places: np.ndarray = np.empty(0)  # place in the shuffle of the row's class
    folds: np.ndarray = np.empty(0)  # in one of the forms that `splits` describes
    cross_folds: np.ndarray = np.empty(0)  # int8, for the encodings that use labels
    units: Units | None = None  # of y's columns, if networks learn those and not the classes

    def targets(self, rows: np.ndarray | slice) -> np.ndarray:
        """Standardised, as (rows, targets). Where the classes are learnt there are none."""
        y = self.y[rows]
        return np.empty((len(y), 0)) if self.units is None else self.units.standardise(y)

    def weights(self, rows: np.ndarray | slice) -> np.ndarray:
        return np.ones(len(self.y[rows])) if self.weight is None else self.weight[rows]

    def cross_folds_of(self, rows: np.ndarray) -> np.ndarray:
        return self.cross_folds[rows] if len(self.cross_folds) else np.zeros(len(rows), np.int8)

    def by_blocks(self, function: Callable[["RowInfo"], np.ndarray]) -> np.ndarray:
        """A value for each row. Blocks bound the function's memory, and the wait for Ctrl-C."""

        def block(first: int) -> "RowInfo":
            span = slice(first, first + _BLOCK_ROWS)
            each: list[Any] = [own[span] if isinstance(own, np.ndarray) else own for own in self]
            return RowInfo(*each)

        starts = range(0, len(self.y), _BLOCK_ROWS)
        return np.concatenate([function(block(first)) for first in starts])


Result = TypeVar("Result")
Summarise = Callable[[Features, RowInfo, Pool], Result]
Merge = Callable[[Result, Result], Result]
# Called as (part of y, the rows that it must have or None, the number of its first row).
ReadY = Callable[[Any, int | None, int], np.ndarray]


def read_classes(y: Any, n_rows: int | None, first_row: int) -> np.ndarray:
    return as_column(y, "y", n_rows)


class PerRow(NamedTuple):
    """The caller's inputs that have a value for each row of X, by their parameters' names."""

    y: Any
    sample_weight: Any = None
    groups: Any = None
    exposure: Any = None


def check_row_info(n_rows: int, start: int, *given: Any, read_y: ReadY) -> RowInfo:
    """`given` is a partition's part of `PerRow`."""
    y, weight, groups, exposure = given
    y = np.broadcast_to(np.False_, n_rows) if y is UNLABELLED else read_y(y, n_rows, start)
    weight = as_weights(weight, n_rows, start)
    groups = None if groups is None else as_column(groups, "groups", n_rows)
    if (exposure := as_weights(exposure, n_rows, start, "exposure")) is None:
        return RowInfo(start, y, weight, groups)
    weight = exposure if weight is None else weight * exposure
    if y.ndim == 2:
        with np.errstate(all="ignore"):
            y = np.where(y, y / exposure[:, None], 0)
        for row in np.flatnonzero(~(np.abs(y) <= LARGEST_TARGET).all(axis=1)):
            problem = f"is {exposure[row]:g} at row {start + row}, but {named('y')} is not 0 there"
            raise ParameterError(f"{named('exposure')} {problem}. Correct the row, or drop it.")
    return RowInfo(start, y, weight, groups, exposure)


class Held(ABC):
    """Something made from each partition, which stays where it was made for many passes.

    A pass may change it. But one that is lost with its worker is made afresh, without notice.
    """

    @abstractmethod
    def reduce(
        self,
        summarise: Callable[[Any, Pool], Result],
        merge: Callable[[list[Result]], Result],
        uses: Sequence[Callable[[Result], Any]],
        pool: Pool,
    ) -> list[Any]:
        """Summarise each, merge those in order, and give what each of `uses` makes of the whole.

        The uses run side by side, on threads or on workers.
        """


class Partitions(ABC):
    sizes: list[int]  # rows in each partition
    grouped: bool

    @property
    def is_remote(self) -> bool:
        """Whether the partitions are in other processes' memory."""
        return False

    @property
    def n_rows(self) -> int:
        return sum(self.sizes)

    @abstractmethod
    def columns(self) -> tuple[int, bool]:
        """How many columns X has, and whether it is sparse."""

    def annotate(self, field: str, function: Callable, *each: Sequence[Any]) -> "Partitions":
        """Set a `RowInfo` field to function(info, the partition's item of each sequence)."""
        return self._update(lambda info, *own: info._replace(**{field: function(info, *own)}), each)

    def with_values(self, field: str, values: np.ndarray) -> "Partitions":
        """Set a `RowInfo` field from an array that has all the partitions' rows."""
        parts = np.split(values, np.cumsum(self.sizes)[:-1])
        return self.annotate(field, lambda _, own: own, parts)

    def with_groups(self, groups: np.ndarray | None) -> "Partitions":
        if groups is None:
            data = self.annotate("groups", lambda _: None)
        else:
            data = self.with_values("groups", groups)
        data.grouped = groups is not None
        return data

    def with_y(self, change: Callable[[np.ndarray], np.ndarray]) -> "Partitions":
        """The same rows, with change(y) to be learnt."""
        return self._update(lambda info: info._replace(y=change(info.y), units=None), ())

    def with_label(self, column: int, dtype: np.dtype) -> "Partitions":
        """One column of a 0/1 matrix becomes the classes."""
        return self.with_y(lambda y: y[:, column].astype(dtype))

    @abstractmethod
    def _update(self, function: Callable[..., RowInfo], each: Sequence[Any]) -> "Partitions": ...

    @abstractmethod
    def survey(self, function: Callable[[RowInfo], Result]) -> list[Result]:
        """Summarise each partition's `RowInfo`, without reading its features."""

    @abstractmethod
    def reduce(self, summarise: Summarise[Result], merge: Merge[Result], pool: Pool) -> Result:
        """Summarise each partition, and merge neighbours in a fixed order."""

    @abstractmethod
    def hold(self, make: Summarise[Any], pool: Pool) -> AbstractContextManager[Held]:
        """Keep what `make` gives for each partition, until the context ends."""


class _LocalHeld(Held):
    def __init__(self, made: Any) -> None:
        self.made = made

    def reduce(
        self,
        summarise: Callable[[Any, Pool], Result],
        merge: Callable[[list[Result]], Result],
        uses: Sequence[Callable[[Result], Any]],
        pool: Pool,
    ) -> list[Any]:
        whole = summarise(self.made, pool)
        return list(pool.map(lambda use: use(whole), uses, SHORT_TASK * (len(uses) > 1)))


class LocalPartitions(Partitions):
    def __init__(self, features: Features, info: RowInfo) -> None:
        self.features, self.info = features, info
        self.sizes, self.grouped = [features.n_rows], info.groups is not None

    def columns(self) -> tuple[int, bool]:
        row = next(self.features.blocks(1))
        return row.shape[1], is_sparse(row)

    def _update(self, function: Callable[..., RowInfo], each: Sequence[Any]) -> Partitions:
        return LocalPartitions(self.features, function(self.info, *(items[0] for items in each)))

    def survey(self, function: Callable[[RowInfo], Result]) -> list[Result]:
        return [function(self.info)]

    def reduce(self, summarise: Summarise[Result], merge: Merge[Result], pool: Pool) -> Result:
        return summarise(self.features, self.info, pool)

    @contextmanager
    def hold(self, make: Summarise[Any], pool: Pool) -> Iterator[Held]:
        held = _LocalHeld(make(self.features, self.info, pool))
        try:
            yield held
        finally:  # or a traceback would keep it
            held.made = None


def local_partitions(X: Any, given: PerRow, read_y: ReadY = read_classes) -> LocalPartitions:
    features = as_features(X)
    if isinstance(features, Records):
        raise TypeError(
            "Training takes no list of dicts. Make a table, as pandas.DataFrame(X) does."
        )
    info = check_row_info(features.n_rows, 0, *given, read_y=read_y)
    features.check()
    return LocalPartitions(features, info)


def check_pairing(X: Any, **per_row: Any) -> None:
    """Rows pair up by position, so refuse pandas inputs whose indexes ask for another pairing.

    `per_row` has the inputs with a value for each row of X, by their parameters' names.

    Indexes with other labels say nothing of the order, as after `reset_index` on one of them.
    """
    given = {"X": X, **per_row}
    indexes = [(name, own.index) for name, own in given.items() if is_pandas(own)]
    for at, (name, index) in enumerate(indexes):
        for first, other in indexes[:at]:
            if _is_reordered(index, other):
                raise misaligned(first, name)


def is_pandas(value: Any) -> bool:
    """A Series or DataFrame in memory. Dask's have `iloc`, but no `iat`."""
    return hasattr(type(value), "iat")


def misaligned(first: str, second: str, advice: str = "") -> ParameterError:
    advice = advice or (
        f"To pair rows by label, pass {second}.loc[{first}.index]; to pair them by position, "
        f"pass {second}.to_numpy()."
    )
    return ParameterError(
        f"{named(first)} and {named(second)} have the same index in different orders. {advice}"
    )


def _is_reordered(index: Any, other: Any) -> bool:
    if (len(index), index.nlevels) != (len(other), other.nlevels) or index.equals(other):
        return False
    # `equals` also compares types, which for the same labels may differ.
    is_same_set = index.isin(other).all() and other.isin(index).all()
    return bool(is_same_set) and not index.astype(object).equals(other.astype(object))

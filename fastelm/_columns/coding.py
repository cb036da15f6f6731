"""What a kind of column must know, from recognising it in a table to storing and exporting it.

Each kind is a subclass of `ColumnCoding` in a file of its own, listed in `encoders.KINDS`. Nothing
else asks which kind a column is.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from fastelm._base.fields import Document, Fields
from fastelm._base.onnx_graph import Graph, Value, refusal
from fastelm._data.arrays import Raw
from fastelm._data.columns import Column, Kind, Levels, ListColumn
from fastelm._data.numbers import NumberFormat
from fastelm._data.spelling import Markers
from fastelm._data.tables import Table
from .drift import ColumnDrift, ColumnProfile, LevelShares
from .target_encoding import LabelledRows, NewCounter, Supervision

# Enough to spread the cost of naming a block's levels, which take some 30 MB if all differ.
_PASS_ROWS = 1 << 17

# What a coding found in a block, beyond the encoded numbers. It is handed back to that coding.
Match = Any
Matches = dict[int, Match]  # by the position of the input column
Cell = tuple[list[float], int | None]  # one encoded value, and with levels its level's position


class Style(NamedTuple):
    """How a method wants its columns."""

    most_flags: int  # one-hot columns for one categorical column
    most_flags_of_many: int  # the same, for a column with more levels than that
    prior_rare_rows: float  # see `Tally.scores`
    # The published methods keep their results for a seed. So they flag even a level of one row,
    # read an unknown one as the commonest, and keep every part of a date.
    is_published: bool = False


class TableSample:
    """The training rows of a table, from which the codings learn."""

    def __init__(self, rows: LabelledRows, style: Style) -> None:
        self.rows, self.labels, self.style = rows, rows.labels, style
        self.table = Table(rows.raw)
        self.column = cache(self.table.column)  # so that what one kind has parsed serves the next

    def count_sample(self, counters: dict[str, NewCounter]) -> dict[str, Any]:
        """For each named column, a counter that has been shown its `Levels` in the sample."""
        each = ColumnCounters(counters, _read_levels)
        return each.add_columns(lambda name: self.column(name).levels, self.labels)

    def count_all(self, counters: dict[str, NewCounter]) -> dict[str, Any]:
        """The same for all the rows, in one pass."""
        if not (counters and self.rows.reaches_past_sample):
            return self.count_sample(counters)
        return self.rows.count(partial(ColumnCounters, counters, _read_levels), _PASS_ROWS).each


def _read_levels(raw: Raw) -> Callable[[str], Levels]:
    table = Table(raw)
    return lambda name: table.column(name).levels


class ColumnCounters:
    """A counter for each of some columns, whose levels `read(rows)` gives. No other is read."""

    def __init__(
        self, counters: Mapping[Any, NewCounter], read: Callable[[Raw], Callable[[Any], Levels]]
    ) -> None:
        self.each, self._read = {name: new() for name, new in counters.items()}, read

    def add(self, raw: Raw, labels: Supervision) -> None:
        self.add_columns(self._read(raw), labels)

    def add_columns(self, levels: Callable[[Any], Levels], labels: Supervision) -> dict[Any, Any]:
        for name, counter in self.each.items():
            counter.add(levels(name), labels)
        return self.each

    def merge(self, other: "ColumnCounters") -> "ColumnCounters":
        merged = ColumnCounters({}, self._read)
        merged.each = {name: own.merge(other.each[name]) for name, own in self.each.items()}
        return merged


class TrainingCoding(NamedTuple):
    """A coding that has just been learnt, with what only the fit needs of it."""

    coding: "ColumnCoding"
    fold_fits: Any = None  # for its `cross_fitted`
    level_shares: LevelShares | None = None
    # Encoded columns that are 0 on training rows, so that only the checks of new rows use them.
    unlearnt: tuple[int, ...] = ()
    reader: "ColumnCoding | None" = None  # encodes as the coding does, but the sample faster


class InputColumn(NamedTuple):
    """How the command line is to read a column from a file."""

    kind: Kind | Literal["text", "left out"]
    date_format: str | None = None  # how its dates are written in text; None is ISO 8601
    is_long: bool = False  # whole numbers, whose digits a float would lose


class ColumnCoding(ABC):
    """Turns one input column into `width` encoded columns of floats.

    A kind must write `learn`, `encode`, `to_fields` and `from_fields`. The other members have
    defaults, which suit a column of text that has no ONNX form.
    """

    kind: ClassVar[str]  # its name in a model file
    width: int = 1
    left_out: str | None = None  # why the model doesn't read the column, if `width` is 0

    # Learning

    @classmethod
    def learn(cls, column: Column, sample: TableSample) -> TrainingCoding | None:
        """None if the column is not of this kind."""
        return None

    @classmethod
    def learn_all(cls, names: list[str], sample: TableSample) -> dict[str, TrainingCoding]:
        """Those of these columns that are of this kind. A kind may learn them together."""
        each = ((name, cls.learn(sample.column(name), sample)) for name in names)
        return {name: learnt for name, learnt in each if learnt}

    # How many of its last encoded columns depend on labels. None may if `labels.n_scores` is 0.
    n_informed: int = 0

    def cross_fitted(self, fold_fits: Any, match: Match, sets: np.ndarray) -> np.ndarray:
        """Its last encoded columns for training rows, which mustn't see their own labels.

        `match` is what `encode` gave for the rows. `sets`, of shape (..., rows), says from which of
        `Sources.sets` each row's values are to come. The result is (..., rows, columns), with at
        least the `n_informed` ones.
        """
        raise NotImplementedError

    def unlabelled_caveat(self, level_shares: np.ndarray) -> str | None:
        """What is lost of the column, where no labels could inform its coding."""
        return None

    # Encoding

    @abstractmethod
    def encode(self, column: Column, out: np.ndarray) -> Match | None:
        """Write into `out`, which is (rows, width) and starts as zeros. NaN is a missing number."""

    def encode_cell(self, name: str, value: Any, markers: Markers) -> Cell:
        """As `encode`, for one value. A kind may skip the arrays for the values that it can."""
        out = np.zeros((1, self.width))
        match: Any = self.encode(ListColumn(name, [value], markers), out)
        return out[0].tolist(), None if self.n_levels is None else match.positions.item()

    # If it gives just the column's numbers, how those are written. Such columns are read together.
    plain_format: NumberFormat | None = None
    reads_arrays: bool = False  # whether an array's column may stand as the encoded one
    since: str | None = None  # another input, whose first encoded column is taken from its first

    # Levels. If the encoded columns depend only on which of `n_levels` a row has, the match has
    # the rows' `positions`, with -1 for none. Crosses and typical rows then use those.

    n_levels: int | None = None

    def encode_levels(self, positions: np.ndarray, out: np.ndarray) -> Match:
        """As `encode`, for rows of these levels."""
        raise NotImplementedError

    def level_keys(self, positions: np.ndarray) -> np.ndarray:
        """Numbers that sort like levels next to each other."""
        return positions

    def guessed_shares(self, n_rows: int) -> LevelShares | None:
        """For a model that was saved without a profile."""
        return None

    @property
    def crossed_parts(self) -> Sequence[int]:
        """The encoded columns that the search for crosses looks at."""
        return range(self.width)

    # Drift

    has_range: bool = False  # whether its first encoded column should stay in its training range

    def drift(self, training: ColumnProfile) -> ColumnDrift:
        return ColumnDrift(training)

    # What people see

    value_type: type = object  # of `values`; or float
    is_ordered: bool = False  # whether a plot can lay those along an axis

    def values(self, column: Column) -> np.ndarray:
        """As an explanation shows them."""
        return column.values()

    def grid(self, numbers: np.ndarray) -> tuple[list[Any], np.ndarray] | None:
        """Values that trace the column's whole effect, and their encoded rows; if any do.

        `numbers` run through the training range of its first encoded column.
        """
        return None

    def phrases(self, text: Any, output: int, sign: float) -> list[str]:
        """The parts of one of `values` that raise an output, or lower it, the strongest first."""
        return []

    def reported(self, values: np.ndarray, match: Match) -> np.ndarray:
        """Those of `values` that a report may name, with stand-ins for the others."""
        return values

    def describe(self) -> InputColumn:
        return InputColumn("category")

    def with_date_format(self, name: str, format: str | None) -> Self:
        """A coding that reads dates from text in this format, if it reads dates."""
        return self

    # Storing and exporting

    @abstractmethod
    def to_fields(self) -> Document:
        """Its entry in a model file, to which "name" and "kind" are added."""

    @classmethod
    @abstractmethod
    def from_fields(cls, fields: Fields) -> Self:
        """The file may be damaged, so check whatever `encode` relies on."""

    onnx_type: type = np.float64  # of its input to the graph; or object, for text

    def to_onnx(
        self, graph: Graph, name: str, markers: Markers
    ) -> tuple[list[Value], Value | None]:
        """Its encoded columns, from the input `name`; and with levels, the positions plus 1."""
        raise refusal(f"Column {name!r}", f"its coding, {self.kind!r}, has no such form")


def onnx_numbers(graph: Graph, name: str, markers: Markers) -> Value:
    """An input of numbers, in which the markers for no value have become NaN."""
    if not len(markers.numbers):
        return name
    matches = graph.cast(graph("Equal", name, markers.numbers), np.float64)
    is_marked = graph("Greater", graph("ReduceSum", matches, [1]), 0.0)
    return graph("Where", is_marked, np.nan, name)

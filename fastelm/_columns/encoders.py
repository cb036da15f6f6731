"""Encoders, which turn blocks of raw rows into floats: those of tables and of arrays."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence, Set
from itertools import accumulate, chain
from typing import Any, NamedTuple, Self

import numpy as np

from fastelm._base.fields import Document, Fields, expect
from fastelm._base.forking import cached_property
from fastelm._base.onnx_graph import Graph, Value, refusal
from fastelm._data.arrays import Raw, as_array, as_floats, is_sparse
from fastelm._data.numbers import (
    ANY_SIGN,
    PLAIN,
    NumberFormat,
    are_merged,
    array_remainders,
    find_offset,
    less_offset,
    long_columns,
)
from fastelm._data.spelling import NO_MARKERS, Markers
from fastelm._data.tables import Table, as_table, dense_numbers, is_table, list_names, lone_record
from fastelm._rows.cross_folds import Sources
from .calendar import CalendarCoding
from .categorical import CategoryCoding
from .coding import ColumnCoding, Matches, Style, TableSample, TrainingCoding
from .drift import LevelShares
from .numeric import TOO_LONG_FOR_ONNX, NumberCoding
from .target_encoding import LabelledRows
from .text import TextCoding
from .unused import EmptyCoding, LeftOutCoding

# The kinds of column. Each column of a table goes to the first that takes it.
KINDS: list[type[ColumnCoding]] = [
    TextCoding,
    CalendarCoding,
    NumberCoding,
    EmptyCoding,
    CategoryCoding,
    LeftOutCoding,
]

# For each column of a matrix, the positions of the input columns that it came from.
Origins = list[Sequence[int]]
# One encoded row; its levels' positions, by those of their inputs; and its cell in each cross.
Row = tuple[list[float], dict[int, int], list[int]]


class Input(NamedTuple):
    """An input column that has encoded columns of its own."""

    name: Any  # or its position, if the inputs have no names
    position: int
    coding: ColumnCoding
    start: int  # its first encoded column

    @property
    def columns(self) -> slice:
        return slice(self.start, self.start + self.coding.width)


class Encoder(ABC):
    """Turns raw rows into dense floats, by rules learnt from the training rows alone.

    One encoder may add columns to another, its `base`, which alone has `values` and `left_out`.
    """

    n_features: int  # the number of input columns
    names: tuple[str, ...] | None = None  # theirs, if it was fitted on a table
    width: int  # the number of encoded columns
    inputs: list[Input]
    value_type: type = float  # of `values`

    @abstractmethod
    def read(self, raw: Raw) -> tuple[np.ndarray, Matches]:
        """A float64 or float32 matrix with NaN for a missing number, and what the codings found."""

    def encode(self, raw: Raw) -> np.ndarray:
        return self.read(raw)[0]

    def read_row(self, raw: Raw) -> Row | None:
        """As `read`, in plain Python, if `raw` is one row in a form that allows it.

        For one row, each call of NumPy takes longer than all of a column's work does here. The
        result is new, so its caller may add to it.
        """
        return None

    def values(self, raw: Raw) -> np.ndarray:
        """The input columns as an explanation shows them."""
        return dense_numbers(raw, self.n_features)

    def amounts(self, table: Any, name: str) -> np.ndarray:
        """One column of a table as numbers, whether or not it is an input."""
        return table.column(name).numbers(ANY_SIGN)

    def origins(self) -> Origins:
        """The inputs behind each encoded column. One that no input owns may take in any."""
        owned = [(own.position,) for own in self.inputs for _ in range(own.coding.width)]
        return [*owned, *[range(self.n_features)] * (self.width - len(owned))]

    @cached_property
    def starts(self) -> dict[int, int]:
        """The first encoded column of each of `inputs`, by its position."""
        return {own.position: own.start for own in self.inputs}

    @cached_property
    def categories(self) -> dict[int, Any]:
        """The codings that have levels, by their inputs' positions."""
        return {own.position: own.coding for own in self.inputs if own.coding.n_levels is not None}

    @property
    def text(self) -> tuple[str, ...]:
        """The names of the inputs that it reads as free text."""
        return tuple(own.name for own in self.inputs if isinstance(own.coding, TextCoding))

    @property
    def left_out(self) -> dict[str, str]:
        """The inputs that it doesn't read, each with the reason."""
        return {}

    def only(self, positions: Set[int]) -> "Encoder":
        """An encoder that may skip all the inputs but these."""
        return self

    @property
    def base(self) -> "Encoder":
        """The encoder that reads the input's columns: this one, unless it adds to another."""
        return self

    def with_base(self, base: "Encoder") -> "Encoder":
        return base

    def extend(self, encoded: np.ndarray, matches: Matches) -> np.ndarray:
        """The encoded rows, from what `base` has read."""
        return encoded

    @abstractmethod
    def to_fields(self) -> Document:
        """The "encoder" section of a model file."""

    @abstractmethod
    def to_onnx(self, graph: Graph) -> tuple[Value, dict[int, Value]]:
        """Declare the graph's inputs. It gives the encoded columns, and `categories`' positions."""

    def onnx_amounts(self, graph: Graph, name: str) -> Value:
        """One input column, which for an array is named by its position."""
        return name if self.names else graph.columns("X", int(name), int(name) + 1)


class TrainingEncoder:
    """Encodes training rows, each without the labels of its own cross fold.

    This base suits an encoder that used no label, and so reads them as it does new rows.
    """

    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder
        self.informed: list[int] = []  # the encoded columns that labels inform
        self.level_shares: dict[int, LevelShares] = {}  # by the inputs' positions
        self._kept: tuple[Raw, np.ndarray] | None = None

    def read(self, raw: Raw, cross_folds: np.ndarray) -> tuple[np.ndarray, Matches]:
        return self.encoder.read(raw)

    def rescore(
        self, raw: Raw, encoded: np.ndarray, matches: Matches, sets: np.ndarray
    ) -> np.ndarray:
        """The `informed` columns of what `read` gave, from other sources.

        `sets` is (versions, rows), of positions in `Sources.sets`. So is the result, but for a
        last axis of columns.
        """
        return np.empty((*sets.shape, 0))

    def encode(self, raw: Raw, cross_folds: np.ndarray) -> np.ndarray:
        if (kept := self._kept) and kept[0] is raw:
            self._kept = None
            return kept[1]
        return self.read(raw, cross_folds)[0]

    def keep(self, raw: Raw, encoded: np.ndarray) -> None:
        """Let `encode` hand these rows over once, where the scaler has already needed them all."""
        self._kept = raw, encoded

    def __getstate__(self) -> dict[str, Any]:
        """Dask's workers need none of the kept rows."""
        return vars(self) | {"_kept": None}


class TableEncoder(Encoder):
    """A table's columns by name, in the training order, each by its own coding."""

    def __init__(self, codings: dict[str, ColumnCoding], markers: Markers = NO_MARKERS) -> None:
        self.codings, self.markers = codings, markers
        self.n_features, self.names = len(codings), tuple(codings)
        *starts, self.width = 0, *accumulate(coding.width for coding in codings.values())
        each = map(Input, codings, range(len(codings)), codings.values(), starts)
        self.inputs = [own for own in each if own.coding.width]
        self._needed, self._known = [own.name for own in self.inputs], frozenset(codings)
        if any(own.coding.value_type is not float for own in self.inputs):
            self.value_type = object
        # Plain numbers are read in one call, and the other columns one at a time.
        formats = [own.coding.plain_format for own in self.inputs]
        self._format = next(filter(None, formats), PLAIN)
        self._plain = [own for own in self.inputs if own.coding.plain_format == self._format]
        self._others = [own for own in self.inputs if own.coding.plain_format != self._format]
        self._plain_names = [own.name for own in self._plain]
        self._cell_encoders = [(i.name, i.position, i.coding.encode_cell) for i in self.inputs]
        origins = {own.name: own.start for own in self.inputs}
        self._since = [
            (own.start, origins[own.coding.since]) for own in self.inputs if own.coding.since
        ]

    def read(self, raw: Raw) -> tuple[np.ndarray, Matches]:
        if (table := as_table(raw)) is None:
            numbers = self._read_array(raw)
            return (numbers if self.width == self.n_features else numbers[:, list(self.starts)]), {}
        table.check_names(self._needed, self._known)
        numbers = table.numbers(self._plain_names, self._format, self.markers)
        if not self._others:
            return numbers, {}
        out, matches = np.zeros((table.n_rows, self.width)), {}
        out[:, [own.start for own in self._plain]] = numbers
        for name, position, coding, start in self._others:
            column, own = table.column(name, self.markers), out[:, start : start + coding.width]
            if (match := coding.encode(column, own)) is not None:
                matches[position] = match
        for start, origin in self._since:
            out[:, start] -= out[:, origin]
        return out, matches

    def read_row(self, raw: Raw) -> Row | None:
        if (row := lone_record(raw)) is None:
            return None
        # Any other keys may be misspelt ones, or may be no text.
        if not self._known.issuperset(row) and not (
            all(name in row for name in self._needed) and all(type(key) is str for key in row)
        ):
            return None
        encoded: list[float] = []
        levels, markers = {}, self.markers
        for name, position, encode_cell in self._cell_encoders:
            try:
                values, level = encode_cell(name, row.get(name), markers)
            except (TypeError, ValueError, OverflowError):
                return None  # so that `read` words the error, as it does for a batch
            encoded += values
            if level is not None:
                levels[position] = level
        for start, origin in self._since:
            encoded[start] -= encoded[origin]
        return encoded, levels, []

    def values(self, raw: Raw) -> np.ndarray:
        """A column that is left out is all NaN."""
        out: np.ndarray = np.full((raw.shape[0], self.n_features), np.nan, self.value_type)
        if (table := as_table(raw)) is None:
            out[:, list(self.starts)] = self.encode(raw)
            return out
        numbers = table.numbers(self._plain_names, self._format, self.markers)
        out[:, [own.position for own in self._plain]] = numbers
        for name, position, coding, _ in self._others:
            out[:, position] = coding.values(table.column(name, self.markers))
        return out

    def amounts(self, table: Any, name: str) -> np.ndarray:
        coding = self.codings.get(name)
        format = coding.format if isinstance(coding, NumberCoding) else ANY_SIGN
        return table.column(name, self.markers).numbers(format) + format.offset

    def _read_array(self, raw: Raw) -> np.ndarray:
        if coded := [own.name for own in self._others if not own.coding.reads_arrays]:
            raise TypeError(
                "X must be a pandas, Polars or Arrow table, or a list of dicts, because the "
                "model was fitted on a table with long numbers, or with text, categorical or "
                f"date columns: {list_names(coded)}."
            )
        return self.markers.as_gaps(dense_numbers(raw, self.n_features))

    @property
    def left_out(self) -> dict[str, str]:
        return {name: own.left_out for name, own in self.codings.items() if own.left_out}

    def only(self, positions: Set[int]) -> "TableEncoder":
        chosen = [own for own in self.inputs if own.position in positions]
        read = {name for own in chosen for name in (own.name, own.coding.since)}
        unread = {name: LeftOutCoding("id") for name in self.codings if name not in read}
        return TableEncoder(self.codings | unread, self.markers)

    def to_fields(self) -> Document:
        each = self.codings.items()
        columns = [{"name": name, "kind": own.kind, **own.to_fields()} for name, own in each]
        return {"kind": "table", "columns": columns, "missing": list(self.markers.words)}

    @classmethod
    def from_fields(cls, fields: Fields) -> Self:
        kinds, columns = {own.kind: own for own in KINDS}, fields.entries("columns")
        codings = {
            column.value("name", str): kinds[column.choice("kind", *kinds)].from_fields(column)
            for column in columns
        }
        expect(len(codings) == len(columns), "a column's name is repeated")
        expect(any(own.width for own in codings.values()), "it reads no column")
        for own in (own for own in codings.values() if own.since):
            origin = codings.get(own.since or "")
            is_sound = origin and origin.kind == own.kind and not origin.since
            expect(is_sound, "a column counts from one that is no plain one of its kind")
        words = tuple(fields.value("missing", list))
        expect(all(type(word) is str for word in words), "a word for missing is not text")
        return cls(codings, Markers(words))

    def to_onnx(self, graph: Graph) -> tuple[Value, dict[int, Value]]:
        graph.inputs({own.name: own.coding.onnx_type for own in self.inputs}, 1)
        parts, positions = {}, {}
        for name, position, coding, start in self.inputs:
            parts[start], levels = coding.to_onnx(graph, name, self.markers)
            if levels is not None:
                positions[position] = levels
        for start, origin in self._since:
            parts[start][0] = graph("Sub", parts[start][0], parts[origin][0])
        return graph("Concat", *chain.from_iterable(parts.values()), axis=1), positions


class _TrainingTable(TrainingEncoder):
    def __init__(self, learnt: dict[str, TrainingCoding], sources: Sources) -> None:
        super().__init__(TableEncoder({name: own.coding for name, own in learnt.items()}))
        self._reader = TableEncoder(
            {name: own.reader or own.coding for name, own in learnt.items()}
        )
        self._own_sets = sources.chosen[0]  # of each cross fold, in the final fit
        self._fits: list[tuple[Input, Any]] = []
        self._unlearnt: list[int] = []
        for input in self.encoder.inputs:
            coding, fold_fits, level_shares, unlearnt, _ = learnt[input.name]
            if coding.n_informed:
                self._fits.append((input, fold_fits))
                self.informed += range(input.columns.stop - coding.n_informed, input.columns.stop)
            if level_shares:
                self.level_shares[input.position] = level_shares
            self._unlearnt += [input.start + part for part in unlearnt]

    def read(self, raw: Raw, cross_folds: np.ndarray) -> tuple[np.ndarray, Matches]:
        out, matches = self._reader.read(raw)
        for column in self._unlearnt:
            out[:, column] *= 0  # a gap stays one
        if self._fits:  # or else no label was used, and the cross folds have no sources
            for input, own in self._cross_fitted(matches, self._own_sets[cross_folds]):
                out[:, input.columns][:, -own.shape[-1] :] = own
        return out, matches

    def rescore(
        self, raw: Raw, encoded: np.ndarray, matches: Matches, sets: np.ndarray
    ) -> np.ndarray:
        found = self._cross_fitted(matches, sets)
        each = (own[..., -input.coding.n_informed :] for input, own in found)
        return np.concatenate([np.empty((*sets.shape, 0)), *each], axis=2)

    def _cross_fitted(
        self, matches: Matches, sets: np.ndarray
    ) -> Iterator[tuple[Input, np.ndarray]]:
        for input, fold_fits in self._fits:
            yield input, input.coding.cross_fitted(fold_fits, matches[input.position], sets)


def fit_table(rows: LabelledRows, style: Style) -> TrainingEncoder:
    sample = TableSample(rows, style)
    names = sample.table.names
    learnt: dict[str, TrainingCoding] = {}
    for kind in KINDS:
        learnt |= kind.learn_all([name for name in names if name not in learnt], sample)
    training = _TrainingTable({name: learnt[name] for name in names}, rows.labels.sources)
    if not training.encoder.width:
        raise ValueError(
            f"X has no column to learn from, but for ids or row numbers: {list_names(names)}."
        )
    return training


class ArrayEncoder(Encoder):
    """For input without names, which is all numbers: the numbers themselves.

    `offsets` has those of the columns whose whole numbers are too long for a float.
    """

    def __init__(self, n_features: int, offsets: dict[int, float]) -> None:
        self.n_features = self.width = n_features
        self._offsets, plain = offsets, NumberCoding()
        long = {at: NumberCoding(NumberFormat(offset=own)) for at, own in offsets.items()}
        self.inputs = [Input(at, at, long.get(at, plain), at) for at in range(n_features)]

    @classmethod
    def fit(cls, raw: Raw) -> Self:
        offsets: dict[int, float] = {}
        if not isinstance(raw, np.ndarray) or raw.dtype.kind not in "iu":
            return cls(raw.shape[1], offsets)
        for at in long_columns(numbers := as_floats(raw)):
            parts = numbers[:, at], array_remainders(raw[:, at], numbers[:, at])
            if offset := find_offset(*parts):
                offsets[at] = offset
                if are_merged(*parts, offset):
                    raise ValueError(
                        f"Column {at} of X holds whole numbers too long and too far apart for "
                        "floats to tell neighbours apart. Pass X as a table, where they are "
                        "categories."
                    )
        return cls(raw.shape[1], offsets)

    def read(self, raw: Raw) -> tuple[np.ndarray, Matches]:
        numbers = dense_numbers(raw, self.n_features)
        if not self._offsets:
            return numbers, {}
        numbers = numbers.astype(np.float64)
        for at, offset in self._offsets.items():
            own = numbers[:, at]
            if is_table(raw):
                remainders = (table := Table(raw)).column(table.names[at]).remainders(own)
            else:
                remainders = array_remainders(own if is_sparse(raw) else as_array(raw)[:, at], own)
            own[:] = less_offset(at, own, remainders, offset)
        return numbers, {}

    def read_row(self, raw: Raw) -> Row | None:
        is_plain = type(raw) is np.ndarray and raw.dtype.char in "df" and not self._offsets
        return (raw[0].tolist(), {}, []) if is_plain and raw.shape == (1, self.width) else None

    def to_fields(self) -> Document:
        offsets = [{"column": at, "offset": offset} for at, offset in self._offsets.items()]
        return {"kind": "numeric", "n_features": self.n_features, "offsets": offsets}

    @classmethod
    def from_fields(cls, fields: Fields) -> Self:
        """The scaler's dimension "inputs" bounds what a small file can make us allocate."""
        n = fields.count("n_features", 1, fields.sizes["inputs"])
        entries = fields.entries("offsets")
        offsets = {own.count("column", 0, n - 1): own.number("offset", -1e300) for own in entries}
        expect(len(offsets) == len(entries), "an offset is repeated")
        return cls(n, offsets)

    def to_onnx(self, graph: Graph) -> tuple[Value, dict[int, Value]]:
        for column in self._offsets:
            raise refusal(f"Column {column}", TOO_LONG_FOR_ONNX)
        graph.inputs({"X": np.float64}, self.n_features)
        return "X", {}

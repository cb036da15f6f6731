"""Read one column of a table as numbers, levels or times, the same way in every library.

Narwhals names the types. The values come out through each library's own calls, because Narwhals
has no dictionary encoding, and its casts refuse or round values that the libraries can read.
"""

import sys
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any, Literal, NamedTuple
from uuid import UUID

import numpy as np

from fastelm._base.forking import cached_property, no_fork
from fastelm._base.labels import is_missing
from .arrays import NUMBER_TYPES
from .numbers import (
    LONG,
    PLAIN,
    NumberFormat,
    cell_remainder,
    check_bare,
    find_number_format,
    less_offset,
    read_numbers,
)
from .spelling import GAP_WORDS, NO_MARKERS, Markers
from .times import (
    KIND_NAMES,
    TIME_TYPES,
    TimeKind,
    Times,
    arrow_times,
    date_reader,
    find_date_format,
    format_name,
    local_times,
    may_be_dates,
    object_times,
    pandas_times,
    polars_times,
)

Kind = Literal["number", "category", "empty"] | TimeKind
PLAIN_NUMBERS = {float, int, bool, type(None), np.float64, np.float32, np.int64, np.int32}


class Levels(NamedTuple):
    codes: np.ndarray  # for each row, a position in `values`, or -1 if it is missing
    values: list[Any]  # the distinct values that occur


class Column:
    def __init__(self, name: str, series: Any, markers: Markers = NO_MARKERS) -> None:
        """`markers` are read as missing among numbers and dates."""
        self.name, self.markers = name, markers
        self._series = series
        self._native = series.to_native()
        self._library = series.implementation

    @cached_property
    def _dtype(self) -> Any:
        """Narwhals would look through a column of objects for text, which takes 0.1 ms."""
        import narwhals.stable.v2 as nw

        is_object = self._library.is_pandas() and self._native.dtype == object
        return nw.Object() if is_object else self._series.dtype

    def kind(self) -> Kind:
        """Say what the column is stored as, or raise if it can't be used. Text is a category."""
        if self._is_stored_as_numbers():
            return "empty" if np.isnan(self.numbers()).all() else "number"
        if not self.is_categorical() and self.times is not None:
            return "empty" if self.times.is_missing.all() else self.times.kind
        if not self.levels.values:
            return "empty"
        if self.is_categorical() or not self.holds_numbers():
            return "category"
        return "number"

    def holds_numbers(self) -> bool:
        return are_numbers(self.levels.values)

    def find_number_format(self) -> NumberFormat | None:
        """How the column writes a quantity, if its text is one."""
        if self._is_stored_as_numbers() or self.times is not None:
            return None
        values = self.distinct.values
        return None if are_numbers(values) else find_number_format(self.name, values)

    def numbers(self, format: NumberFormat = PLAIN) -> np.ndarray:
        """Return the values as float64, with NaN where one is missing."""
        if self._is_stored_as_numbers():
            numbers = check_bare(self.name, self._stored_numbers(), format)
        else:
            numbers = self._parsed_numbers(format)
        numbers = self.markers.as_gaps(numbers)
        if not format.offset:
            return numbers
        return less_offset(self.name, numbers, self.remainders(numbers), format.offset)

    def remainders(self, numbers: np.ndarray) -> np.ndarray:
        """What `numbers`, the column's floats, lack of its whole numbers past 2⁵³."""
        remainders = np.zeros(len(numbers))
        if rows := np.flatnonzero((np.abs(numbers) >= LONG) & np.isfinite(numbers)).tolist():
            cells = self._cells()
            remainders[rows] = [cell_remainder(cells[row], numbers[row]) for row in rows]
        return remainders

    def numbers_if_any(self) -> np.ndarray:
        """As `numbers`, but all NaN if the column holds anything else."""
        try:
            return self.numbers()
        except (TypeError, ValueError):
            return np.full(len(self._series), np.nan)

    def values(self) -> np.ndarray:
        """The values as the user would write them. A missing one is None or NaT."""
        if self.times is not None:
            return local_times(self.times)
        codes, values = self.distinct
        return np.fromiter([*values, None], object)[codes]

    @cached_property
    def found_times(self) -> tuple[Times, str | None] | None:
        """The column's dates or times, and the format of any text, where None is ISO 8601."""
        if self._is_stored_as_numbers():
            return None
        if self.times is not None:
            return self.times, None
        texts = list(self._texts.values()) if self.may_spell_times() else []
        if not texts or (found := find_date_format(self.name, texts)) is None:
            return None
        format, parsed = found
        return None if (times := self._with_parsed(parsed)) is None else (times, format)

    def may_spell_times(self) -> bool:
        """A quick test of the first few texts."""
        return may_be_dates(own for _, own in self._each_text())

    def times_written_as(self, format: str | None) -> Times | None:
        """As `times`, where text is read in this format. With offsets, its zone is UTC."""
        if self._is_stored_as_numbers() or self._is_stored_as_times():
            return self.times
        read, parsed = date_reader(format), []
        for text in self._texts.values():
            try:
                parsed.append(read(text))
            except ValueError:
                problem = f"holds {text[:40]!r}, which is not a date or time"
                raise ValueError(
                    f"Column {self.name!r} of X {problem} in {format_name(format)}."
                ) from None
        return self._with_parsed(parsed)

    def _with_parsed(self, parsed: list[Any]) -> Times | None:
        """The column's times, given the value of each of its `_texts`."""
        codes, values = self.distinct
        cells = np.fromiter([*(None if isinstance(v, str) else v for v in values), None], object)
        for position, value in zip(self._texts, parsed, strict=True):
            cells[position] = value
        missing = np.array([cell is None for cell in cells])
        if missing.all():
            return Times("datetime", np.zeros(len(codes), np.int64), np.full(len(codes), np.nan))
        if (times := object_times(self.name, cells, missing)) is None:
            return None
        return Times(times.kind, times.seconds[codes], times.fraction[codes], times.zone and "UTC")

    def first_infinity(self) -> int | None:
        if self._is_stored_as_numbers():
            infinite = np.isinf(self._stored_numbers())
        elif self._library.is_pandas() and self._native.dtype == object:
            # Such a column is usually all text, and finding that out is quicker than the search.
            if sys.modules["pandas"].api.types.infer_dtype(self._native) == "string":
                return None
            infinite = self._native.isin([np.inf, -np.inf]).to_numpy()
        else:
            return None
        return int(infinite.argmax()) if infinite.any() else None

    @cached_property
    def levels(self) -> Levels:
        if not self.is_categorical():
            self._check_text_or_numbers(self.distinct.values)
        return self.distinct

    @cached_property
    def distinct(self) -> Levels:
        """As `levels`, though they may mix text with numbers or dates."""
        dtype = self._dtype
        if dtype.is_temporal() or dtype.is_nested():
            if self._series.null_count() == len(self._series):
                return Levels(np.full(len(self._series), -1), [])
            self._refuse_times("categories")
            raise column_type_error(self.name, f"has type {dtype}")
        try:
            return _without_nan(_with_uuids_as_text(self._factorize()))
        except (TypeError, NotImplementedError) as error:
            raise column_type_error(self.name, "holds lists, dicts or other objects") from error

    @cached_property
    def _texts(self) -> dict[int, str]:
        return dict(self._each_text())

    def _each_text(self) -> Iterator[tuple[int, str]]:
        """The distinct texts that aren't gaps, without padding, after their positions."""
        values = enumerate(self.distinct.values)
        texts = ((at, value.strip()) for at, value in values if isinstance(value, str))
        if self.markers.words:
            texts = ((at, text) for at, text in texts if not self.markers.covers(text))
        return ((at, text) for at, text in texts if text not in GAP_WORDS)

    def _parsed_numbers(self, format: NumberFormat) -> np.ndarray:
        self._refuse_times("numbers")
        codes, values = self.distinct
        own = [np.nan if isinstance(value, str) else value for value in values]
        self._check_text_or_numbers(own)
        try:
            numbers = check_bare(self.name, np.array([*own, np.nan], np.float64), format)
        except OverflowError as error:
            raise ValueError(
                f"Column {self.name!r} of X holds a number too large for float64. Rescale it."
            ) from error
        numbers[list(self._texts)] = read_numbers(self.name, list(self._texts.values()), format)
        return numbers[codes]

    def _cells(self) -> list[Any]:
        return self._series.to_list()

    @cached_property
    def times(self) -> Times | None:
        """The values, if they are dates, times of day or durations."""
        native = self._native
        if self.is_categorical():
            codes, values = self.levels
            return object_times(self.name, np.fromiter([*values, None], object)[codes], codes < 0)
        if self._library.is_polars():
            return polars_times(native)
        if self._library.is_pyarrow() or hasattr(native.dtype, "pyarrow_dtype"):
            return arrow_times(plain_arrow(self._as_arrow()))
        if native.dtype == object:
            return object_times(self.name, native.to_numpy(), native.isna().to_numpy())
        return pandas_times(native)

    def _refuse_times(self, fitted_on: str) -> None:
        if self.times is not None and not self.times.is_missing.all():
            raise ValueError(
                f"Column {self.name!r} of X holds {KIND_NAMES[self.times.kind]}, but the model "
                f"was fitted on {fitted_on} there. Convert the column to those, or fit again."
            )

    def is_categorical(self) -> bool:
        import narwhals.stable.v2 as nw

        return self._dtype in (nw.Categorical, nw.Enum)

    def _is_stored_as_times(self) -> bool:
        return self.times is not None

    def _as_arrow(self) -> Any:
        import pyarrow as pa

        if self._library.is_pyarrow():
            return self._native
        return pa.table({"values": self._native.array}).column(0)

    def _is_stored_as_numbers(self) -> bool:
        if self._library.is_pandas():
            return self._native.dtype.kind in "fiub"
        if self._library.is_pyarrow() and self._native.type == "halffloat":
            return True  # older versions of Narwhals don't know it
        dtype = self._dtype
        return dtype.is_numeric() or dtype.is_boolean() or self._is_decimal()

    def _is_decimal(self) -> bool:
        if self._library.is_pyarrow():  # Narwhals doesn't know Arrow's narrow decimals
            return str(self._native.type).startswith("decimal")
        return self._dtype.is_decimal()

    def _stored_numbers(self) -> np.ndarray:
        native = self._native
        if self._library.is_pandas():
            return native.to_numpy(dtype=np.float64, na_value=np.nan)
        # Decimals go through their text: a direct cast can differ from float(value) by an ulp.
        decimal = self._is_decimal()
        if self._library.is_polars():
            return (native.cast(str) if decimal else native).cast(float).to_numpy()
        native = native.cast("string") if decimal else native
        return native.cast("float64", safe=False).to_numpy()

    def _factorize(self) -> Levels:
        native = self._native
        if self._library.is_pandas() and not hasattr(native.dtype, "pyarrow_dtype"):
            codes, values = native.factorize()
            return Levels(codes, values.tolist())
        if self._library.is_polars():
            return _factorize_polars(native)
        return _factorize_arrow(self._as_arrow())

    def _check_text_or_numbers(self, values: list[Any]) -> None:
        kinds = set(map(type, values))
        text = {kind for kind in kinds if issubclass(kind, str)}
        other = {kind for kind in kinds - text if not issubclass(kind, NUMBER_TYPES)}
        if other:
            self._refuse_times("categories")
            example = next(value for value in values if type(value) in other)
            if isinstance(example, TIME_TYPES) and len(kinds) > 1:
                raise TypeError(
                    f"Column {self.name!r} of X mixes kinds of value, such as {_show(values[0])} "
                    f"and {_show(example)}. Convert them all to one type, or drop it."
                )
            problem = f"holds values of type {type(example).__name__}, such as {_show(example)}"
            raise column_type_error(self.name, problem)
        numbers = (v for v in values if type(v) not in text and v == v)
        if text and text != kinds and (number := next(numbers, None)) is not None:
            word = next(value for value in values if type(value) in text)
            raise TypeError(
                f"Column {self.name!r} of X mixes numbers, such as {_show(number)}, with text, "
                f"such as {_show(word)}. Convert it to all numbers (None or NaN marks a missing "
                "one) or to all text."
            )


class ListColumn(Column):
    """Python objects in a list, whose rows may each write their value in another way."""

    def __init__(self, name: str, cells: list[Any], markers: Markers = NO_MARKERS) -> None:
        self.name, self._series, self.markers = name, cells, markers

    def numbers(self, format: NumberFormat = PLAIN) -> np.ndarray:
        numbers = plain_numbers(self._series, format, self.markers)
        return super().numbers(format) if numbers is None else numbers

    def first_infinity(self) -> int | None:
        found = (isinstance(v, float | np.floating) and np.isinf(v) for v in self._series)
        return next((row for row, is_infinite in enumerate(found) if is_infinite), None)

    def values(self) -> np.ndarray:
        return np.fromiter(self._series, object, len(self._series))

    @cached_property
    def distinct(self) -> Levels:
        seen: dict[Any, int] = {}
        try:
            codes = [-1 if is_missing(v) else seen.setdefault(v, len(seen)) for v in self._series]
        except (TypeError, ValueError) as error:
            raise column_type_error(self.name, "holds lists, dicts or other objects") from error
        return _with_uuids_as_text(Levels(np.array(codes, np.intp), list(seen)))

    @cached_property
    def times(self) -> Times | None:
        if PLAIN_NUMBERS.union([str]).issuperset(map(type, self._series)):
            return None
        missing = [not np.ndim(cell) and is_missing(cell) for cell in self._series]
        return object_times(self.name, self.values(), np.array(missing, bool))

    def _cells(self) -> list[Any]:
        return self._series

    def _is_stored_as_times(self) -> bool:
        """Some rows may have text, and others dates."""
        return str not in map(type, self._series) and self.times is not None

    def is_categorical(self) -> bool:
        return False

    def _is_stored_as_numbers(self) -> bool:
        return False


def plain_numbers(cells: list[Any], format: NumberFormat, markers: Markers) -> np.ndarray | None:
    """None unless a cast to float is all that these cells need."""
    is_plain = not (format.bare_limit or format.offset or markers.words)
    if is_plain and PLAIN_NUMBERS.issuperset(map(type, cells)):
        with suppress(OverflowError):  # the slower way names the column
            return np.array(cells, np.float64)
    return None


def are_numbers(values: list[Any]) -> bool:
    return all(issubclass(kind, NUMBER_TYPES) for kind in set(map(type, values)))


def column_type_error(name: str, problem: str) -> TypeError:
    return TypeError(
        f"Column {name!r} of X {problem}, which fastelm can't use. "
        "Convert it to columns of numbers, booleans, text or dates, or drop it."
    )


def plain_arrow(column: Any) -> Any:
    """Undo the Arrow layouts that most of Arrow's own functions, `take` among them, refuse."""
    with no_fork:
        from .arrow_types import plain_chunks

    return plain_chunks(column)


def _factorize_arrow(column: Any) -> Levels:
    import pyarrow as pa
    import pyarrow.compute as pc

    column = plain_arrow(column)
    if pa.types.is_dictionary(column.type):  # chunks' dictionaries differ, and hold unused values
        decoded = [plain_arrow(chunk.dictionary).take(chunk.indices) for chunk in column.chunks]
        column = pa.chunked_array(decoded or [pa.nulls(0)])
    if column.null_count == len(column):
        return Levels(np.full(len(column), -1), [])
    encoded = pc.dictionary_encode(column).combine_chunks()
    return Levels(encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary.to_pylist())


def _factorize_polars(series: Any) -> Levels:
    import polars as pl

    if series.dtype in (pl.String, pl.Categorical, pl.Enum) and len(series) > 1000:
        text = series.alias("text").cast(pl.String)  # Polars reads some names as patterns
        values = text.drop_nulls().unique(maintain_order=True)
        codes = text.cast(pl.Enum(values)).to_physical().cast(pl.Int64).fill_null(-1)
        return Levels(codes.to_numpy(), values.to_list())
    # For a few rows, a dict is quicker than starting Polars' queries.
    seen: dict[Any, int] = {}
    positions = [-1 if v is None else seen.setdefault(v, len(seen)) for v in series.to_list()]
    return Levels(np.array(positions, dtype=np.intp), list(seen))


def _with_uuids_as_text(levels: Levels) -> Levels:
    if UUID not in map(type, levels.values):
        return levels
    return levels._replace(values=[str(v) if type(v) is UUID else v for v in levels.values])


def _without_nan(levels: Levels) -> Levels:
    """Make NaN a missing value: only pandas does so by itself."""
    if {float, Decimal}.isdisjoint(map(type, levels.values)):
        return levels
    present = np.array([value == value for value in levels.values])
    renumbered = np.append(np.where(present, present.cumsum() - 1, -1), -1)
    return Levels(renumbered[levels.codes], [value for value in levels.values if value == value])


def _show(value: Any) -> str:
    shown = repr(value)
    return shown if len(shown) <= 40 else f"{shown[:37]}..."

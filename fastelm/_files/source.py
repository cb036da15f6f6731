"""What the commands ask of a table in a file, and what the readers of all formats share."""

import difflib
import lzma
import shlex
import textwrap
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime, time
from typing import Any, NamedTuple, Self

import numpy as np

from fastelm._base.errors import import_extra
from fastelm._data.columns import Kind
from fastelm._data.spelling import MISSING_WORDS, Markers, level_text, tidy
from fastelm._data.times import date_reader, format_name

MAX_COLUMNS = 100_000
MAX_CELL_CHARACTERS = 1_000_000


class ReadOptions(NamedTuple):
    """The flags that settle an ambiguous file; None leaves the choice to the reader."""

    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header_line: int | None = None
    sheet: str | None = None
    missing: tuple[str, ...] = ()


class Feature(NamedTuple):
    name: str  # in X. A model's name for a column may differ from the file's, in letter case
    kind: Kind | None = None  # None: the file's type, or else a guess from the cells
    date_format: str | None = None  # None is ISO 8601

    @property
    def is_date(self) -> bool:
        return self.kind in ("datetime", "time")


class Wanted(NamedTuple):
    """The columns to read, by the file's names for them."""

    features: Mapping[str, Feature]
    verbatim: tuple[str, ...] = ()  # such as labels, groups and ids, which are never converted
    numbers: tuple[str, ...] = ()  # such as weights, and the targets of a regression
    as_array: bool = False  # every feature is a float, since the model has no column names
    for_model: bool = False  # which matches categories to its levels as they are written

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*self.features, *self.verbatim, *self.numbers]))


class Distinct(NamedTuple):
    """A column's cells, so that each different one is looked at once."""

    values: list[Any]  # in the order of their first rows; None for an empty cell
    codes: np.ndarray  # for each row, a position in `values`

    @classmethod
    def of_arrow(cls, column: Any) -> Self:
        encoded = column.dictionary_encode(null_encoding="encode")
        return cls(encoded.dictionary.to_pylist(), encoded.indices.to_numpy())

    def first_places(self, places: np.ndarray) -> list[int]:
        """Where each value first occurs."""
        rows = np.maximum.accumulate(self.codes).searchsorted(np.arange(len(self.values)))
        return places[rows].tolist()


class Block(NamedTuple):
    """Consecutive rows."""

    X: Any  # an Arrow table. Only ARFF gives an ndarray, for `as_array`
    places: np.ndarray  # each row's line or row number, for messages
    verbatim: dict[str, Distinct]
    numbers: Callable[[str], np.ndarray]  # reads a wanted column as floats, with NaN for no value


class Source(ABC):
    """An open table. It may be a pipe, so only one of `blocks` and `scan` is called, once."""

    format: str  # as a message names it
    settled_by: tuple[str, ...] = ()  # the `ReadOptions` that it has a use for, beside `missing`
    is_text = False  # cells have no types, and the usual words for missing count too
    place_name = "line"
    naming_advice = ""
    block_bytes = 1 << 21  # about how much of the file is read at once

    target: str | None = None  # if the file declares one
    weights: np.ndarray | None = None  # if the file gives its rows any
    index: Sequence[str] = ()  # the columns that pandas saved from its index
    has_column_order = True  # so that the last column can be the default target

    def __init__(self, name: str, columns: list[str], options: ReadOptions) -> None:
        check_columns(name, columns)
        for column, count in Counter(columns).most_common(1):
            if count > 1:
                raise ValueError(f"{name} has several columns named {column!r}. Rename one.")
        for option, value in options._asdict().items():
            if value is not None and option not in ("missing", *self.settled_by):
                flag = "--" + option.replace("_", "-")
                raise ValueError(f"{name} is {self.format}, so {flag} has no use here.")
        self.name, self.columns, self.markers = name, columns, Markers(options.missing)
        self.inputs = columns  # those that may be features, or the default target
        self._by_folded_name: dict[str, list[str]] = {}
        for column in columns:
            self._by_folded_name.setdefault(folded(column), []).append(column)

    @abstractmethod
    def blocks(self, wanted: Wanted) -> Iterator[Block]:
        """Yield all rows, a bounded number at a time."""

    @abstractmethod
    def scan(self, wanted: Wanted, visit: Callable[[Block], None]) -> Any:
        """Show `visit` all rows, perhaps without features. Return an X that can be read often."""

    def arrow_type(self, column: str) -> Any:
        """The type of a verbatim column, as PyArrow takes it."""
        return "string"

    def array_width(self, columns: list[str]) -> int:
        """How many columns these make, for a model without column names."""
        return len(columns)

    def means_missing(self, value: Any) -> bool:
        """Whether a verbatim cell holds a word for no value."""
        is_marked = bool(self.markers.words) and self.markers.covers(level_text(value))
        return is_marked or (self.is_text and value in MISSING_WORDS)

    def where(self, place: int) -> str:
        return f"{self.name}, {self.place_name} {place}"

    def has(self, column: str) -> bool:
        return folded(column) in self._by_folded_name

    def find(self, column: str, wanted_by: str) -> str:
        """The column of this name, or else the only one that differs just in case or padding."""
        alike = self._by_folded_name.get(folded(column), [])
        if column in alike:
            return column
        if len(alike) == 1:
            return alike[0]
        if close := alike or difflib.get_close_matches(column, self.columns, n=1, cutoff=0.75):
            advice = f"Did you mean {close[0]!r}?"
        else:
            listing = textwrap.shorten(", ".join(map(repr, self.columns)), 300, placeholder=" ...")
            advice = f"Its columns are {listing}. {self.naming_advice}".strip()
        raise ValueError(f"{self.name} has no column {column!r}, which {wanted_by}. {advice}")


class DateParser:
    """Reads one column's text as dates or times of day, which must all be like its first.

    Python reads each distinct value, because PyArrow's strptime lacks fractions of a second, and
    may read 31 February as a day in March.
    """

    def __init__(
        self, source: Source, column: str, format: str | None, flag: str = "--date"
    ) -> None:
        self._source, self._column, self._format, self._flag = source, column, format, flag
        self._read = date_reader(format)
        self._kind: str | None = None

    def __call__(self, text: Any, places: np.ndarray) -> Any:
        """From an Arrow array of text, which is null where a value is missing."""
        pa, cells = import_extra("pyarrow", "cli"), Distinct.of_arrow(text)
        each = zip(cells.values, cells.first_places(places), strict=True)
        values = [None if cell is None else self.value(cell, place) for cell, place in each]
        has_offsets = self._kind == "a date with an offset from UTC"
        return pa.array(values, pa.timestamp("us", "UTC") if has_offsets else None).take(
            cells.codes
        )

    def value(self, cell: str, place: int) -> datetime | time:
        try:
            value = self._read(cell)
        except ValueError:
            day, month = (shlex.quote(f"{self._column}={f}") for f in ("%d/%m/%Y", "%m/%d/%Y"))
            problem = (
                f"not a real date or time in {format_name(self._format)}. To go on, correct the "
                f"row; or give the column's format, as in {self._flag} {day} for day first or "
                f"{month} for month first; or pass --missing={shlex.quote(cell[:40])} if it means "
                "no value"
            )
        else:
            offset = "with an offset from UTC" if value.tzinfo else "without an offset from UTC"
            kind = "a time of day" if isinstance(value, time) else f"a date {offset}"
            self._kind = self._kind or kind
            if kind == self._kind:
                return value
            problem = f"{kind}, but its first value is {self._kind}. Write them all alike."
        where = self._source.where(place)
        raise ValueError(f"{where}: column {self._column!r} has {cell[:40]!r}, which is {problem}")


def folded(name: str) -> str:
    """Equal for names that differ only in letter case, padding or how accents are stored."""
    return tidy(name).casefold()


def check_columns(name: str, columns: Collection[str]) -> None:
    if len(columns) > MAX_COLUMNS:
        raise ValueError(f"{name} has {len(columns):,} columns, over the limit of {MAX_COLUMNS:,}.")
    if max(map(len, columns), default=0) > MAX_CELL_CHARACTERS:
        raise ValueError(f"{name} has a cell over the limit of {MAX_CELL_CHARACTERS:,} characters.")


def refusal(name: str, format: str) -> ValueError:
    return ValueError(
        f"{name} is {format}, which fastelm doesn't read as data. Save the table as CSV, Parquet, "
        "Feather, JSON Lines (one object on each line) or .xlsx."
    )


@contextmanager
def unpacking(name: str) -> Iterator[None]:
    """Name the file when a decompressor fails."""
    try:
        yield
    except RuntimeError as error:  # a zip file with a password, or a rare kind of compression
        raise ValueError(f"{name} can't be unpacked: {error}") from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        if getattr(error, "errno", None):  # the disk's fault, and not the contents'
            raise
        raise ValueError(f"{name} is damaged or cut short: {error}") from None

"""What the commands ask of a table in a file."""

import difflib
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastelm._base.forking import cached_property
from fastelm._data.columns import Kind
from fastelm._data.spelling import MISSING_WORDS, Markers, level_text, tidy


@dataclass(frozen=True)
class ReadOptions:
    """The flags that settle an ambiguous text file; None leaves the choice to the reader."""

    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header_line: int | None = None
    missing: tuple[str, ...] = ()
    sheet: str | None = None


@dataclass(frozen=True)
class Wanted:
    """The columns to read."""

    features: Mapping[str, Kind | None]  # None: the file's type, or else a guess from the cells
    verbatim: tuple[str, ...] = ()  # labels, groups and ids, which are never converted
    weight: str | None = None
    targets: tuple[str, ...] = ()  # to be predicted, and read as numbers
    as_array: bool = False  # features as an ndarray rather than an Arrow table
    # A model matches categories to its levels as they are written, and needn't read every cell
    # of a column that was empty in training.
    for_model: bool = False
    # The features whose text is dates or times, with each one's format, or None for ISO 8601.
    dates: Mapping[str, str | None] = field(default_factory=dict)


@dataclass(frozen=True)
class FileBlock:
    """Consecutive rows. `places` has the line or row number of each, for messages."""

    X: Any
    verbatim: dict[str, list[Any]]  # None where a cell is empty
    weights: np.ndarray | None
    places: np.ndarray
    targets: list[np.ndarray]  # floats, with NaN where a cell is empty


class Source(ABC):
    """An open table. It may be a pipe, so only one of `blocks` and `scan` is called, once."""

    name: str
    columns: list[str]
    inputs: list[str]  # the columns that may be features
    target: str | None = None  # if the file declares one
    format: str  # as a message names it
    settled_by: tuple[str, ...] = ()  # the `ReadOptions` that it has a use for, beside `missing`
    markers: Markers  # the words of --missing, which verbatim columns may still hold
    has_column_order = True  # so that the last column can be the default target
    is_text = False  # cells have no types, and the usual words for missing count too
    place_name = "line"
    naming_advice = ""

    @abstractmethod
    def blocks(self, wanted: Wanted) -> Iterator[FileBlock]:
        """Yield all rows, a bounded number at a time."""

    @abstractmethod
    def scan(self, wanted: Wanted, visit: Callable[[FileBlock], None]) -> Any:
        """Show `visit` all rows, perhaps without features, and return an X for `fit`."""

    def arrow_type(self, column: str) -> Any:
        """The type of a verbatim column, as PyArrow takes it."""
        return "string"

    def means_missing(self, value: Any) -> bool:
        """For a value of a verbatim column."""
        return (self.is_text and value in MISSING_WORDS) or self.markers.covers(level_text(value))

    def where(self, block: FileBlock, row: int) -> str:
        return f"{self.name}, {self.place_name} {block.places[row]}"

    def find(self, column: str, wanted_by: str) -> str:
        """The column of this name, or else the only one that differs just in case or padding."""
        alike = self._by_folded_name.get(tidy(column).casefold(), [])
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

    @cached_property
    def _by_folded_name(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self.columns:
            names.setdefault(tidy(name).casefold(), []).append(name)
        return names

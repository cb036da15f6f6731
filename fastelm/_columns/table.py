"""The encoding of a table: its columns by name, in the training order."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import ClassVar, Literal

import numpy as np

from fastelm._base.forking import cached_property
from fastelm._data.features import Raw
from fastelm._data.inputs import as_table
from fastelm._data.number_text import ANY_SIGN, PLAIN, NumberFormat
from fastelm._data.records import Records
from fastelm._data.spelling import NO_MARKERS, Markers
from fastelm._data.tables import list_names
from .calendar import CalendarCoding
from .categories import CategoryCoding
from .encoder import Encoder, Matches, Origins, Watched, dense_numbers


@dataclass(frozen=True)
class LeftOut:
    """A column that the model doesn't read. It needn't be given, and nothing of it is stored."""

    kind: ClassVar[Literal["left out"]] = "left out"
    width: ClassVar[int] = 0

    reason: Literal["row number", "id"]


# An "empty" column had no value in training, so it may turn out to hold anything.
Coding = CategoryCoding | CalendarCoding | NumberFormat | LeftOut | Literal["number", "empty"]


@dataclass(frozen=True, eq=False)
class TableEncoder(Encoder):
    n_features: int
    names: tuple[str, ...]
    codings: tuple[Coding, ...]
    markers: Markers = NO_MARKERS
    knows_signs: bool = False  # that each "number" had none, which older files don't say

    @property
    def width(self) -> int:
        return self.starts[-1]

    def origins(self) -> Origins:
        return [(column,) for column, n in enumerate(np.diff(self.starts)) for _ in range(n)]

    def encode(self, raw: Raw) -> np.ndarray:
        return self.read(raw)[0]

    def read(self, raw: Raw) -> tuple[np.ndarray, Matches]:
        matches: Matches = {}
        if (table := as_table(raw)) is None:
            if self._coded:
                raise TypeError(
                    "X must be a pandas, Polars or Arrow table, or a list of dicts, because the "
                    "model was fitted on a table with long numbers, or with text, categorical or "
                    f"date columns: {list_names(self._coded)}."
                )
            numbers = self.markers.as_gaps(dense_numbers(raw, self.n_features))
            return numbers[:, np.diff(self.starts) > 0] if self.left_out else numbers, matches
        if isinstance(table, Records):
            table.check_spelling(self._needed, set(self.names))
        else:
            self._check_names(table.names)
        markers = self.markers
        numbers = table.numbers([*self._numeric], PLAIN if self.knows_signs else ANY_SIGN, markers)
        if len(self._numeric) == len(self._needed):
            return numbers, matches
        out = np.zeros((table.n_rows, self.width))
        out[:, list(self._numeric.values())] = numbers
        for index, (name, coding, start) in enumerate(self._columns()):
            if isinstance(coding, CategoryCoding):
                matches[index] = coding.match(table.column(name), markers)
                coding.write(matches[index].positions, out[:, start : start + coding.width])
            elif isinstance(coding, CalendarCoding):
                coding.encode(table.column(name, markers), out[:, start : start + coding.width])
            elif isinstance(coding, NumberFormat):
                out[:, start] = table.column(name, markers).numbers(coding)
            elif coding == "empty":
                out[:, start] = table.column(name, markers).numbers_if_any()
        for own, origin in self.relative_dates.items():
            out[:, self.starts[own]] -= out[:, self.starts[origin]]
        return out, matches

    def watched(self) -> list[Watched]:
        """Dates have no range to check, since new rows are expected to be later."""
        return [
            Watched(name, input, start, getattr(coding, "kind", coding) in ("number", "duration"))
            for input, (name, coding, start) in enumerate(self._columns())
            if coding != "empty" and name not in self.left_out
        ]

    @cached_property
    def categories(self) -> dict[int, CategoryCoding]:
        return {at: c for at, c in enumerate(self.codings) if isinstance(c, CategoryCoding)}

    @property
    def calendars(self) -> dict[str, CalendarCoding]:
        return {name: c for name, c, _ in self._columns() if isinstance(c, CalendarCoding)}

    @cached_property
    def relative_dates(self) -> dict[int, int]:
        """From each date whose days count from another, to that one. Both are positions."""
        position = self.names.index
        return {position(name): position(c.since) for name, c in self.calendars.items() if c.since}

    @cached_property
    def left_out(self) -> dict[str, LeftOut]:
        return {name: c for name, c, _ in self._columns() if isinstance(c, LeftOut)}

    def recoded(self, codings: Mapping[str, Coding]) -> "TableEncoder":
        """A copy in which the named columns have these codings."""
        return replace(self, codings=tuple(codings.get(name, c) for name, c, _ in self._columns()))

    def narrowed(self, inputs: Sequence[int]) -> "TableEncoder":
        """An encoder of only these input columns, which reads no other."""
        names = tuple(self.names[i] for i in inputs)
        codings = tuple(self.codings[i] for i in inputs)
        return replace(self, n_features=len(inputs), names=names, codings=codings)

    def _check_names(self, found: tuple[str, ...]) -> None:
        present = set(found)
        if missing := [name for name in self._needed if name not in present]:
            raise ValueError(
                f"X is missing columns that the model was fitted on: {list_names(missing)}. "
                f"Columns are matched by name; X has {list_names(found)}."
            )

    def _columns(self) -> Iterator[tuple[str, Coding, int]]:
        """Each input's name, its coding, and its first encoded column."""
        return zip(self.names, self.codings, self.starts[:-1], strict=True)

    @cached_property
    def starts(self) -> list[int]:
        """Each input's first encoded column, and then the width."""
        return [0, *accumulate(1 if isinstance(c, str) else c.width for c in self.codings)]

    @cached_property
    def _numeric(self) -> dict[str, int]:
        return {name: start for name, coding, start in self._columns() if coding == "number"}

    @cached_property
    def _coded(self) -> list[str]:
        return [name for name, c, _ in self._columns() if not isinstance(c, str | LeftOut)]

    @cached_property
    def _needed(self) -> list[str]:
        return [name for name in self.names if name not in self.left_out]

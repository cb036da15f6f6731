"""A list of dicts, as a web service holds its rows. It is read without any table library."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from fastelm._base.forking import cached_property
from fastelm._base.labels import is_missing
from .columns import Column, Levels, type_error
from .date_text import date_reader
from .features import Features, infinity_error
from .spelling import is_gap
from .times import Times, object_times

_PLAIN_NUMBERS = {float, int, bool, type(None)}


def is_records(X: Any) -> bool:
    return isinstance(X, list | tuple) and len(X) > 0 and isinstance(X[0], Mapping)


class Records(Features):
    """The rows, and also each block of them, which has the members of a `Table`.

    A key that only some rows have is a missing value in the others.
    """

    def __init__(self, rows: Sequence[Mapping[Any, Any]], keys: dict[str, Any] | None = None):
        self._rows, self._keys = rows, _find_keys(rows) if keys is None else keys
        self.names, self.n_rows = tuple(self._keys), len(rows)
        self.shape = self.n_rows, len(self.names)

    def check(self) -> None:
        for name in self.names:
            if (row := self.column(name).first_infinity()) is not None:
                raise infinity_error(row, name)

    def blocks(self, max_rows: int) -> Iterator["Records"]:
        for start in range(0, self.n_rows, max_rows):
            yield Records(self._rows[start : start + max_rows], self._keys)

    def take(self, rows: np.ndarray) -> "Records":
        return Records([self._rows[row] for row in rows.tolist()], self._keys)

    def column(self, name: str) -> Column:
        return _Cells(name, self._cells(name))

    def numbers(self, names: Sequence[str]) -> np.ndarray:
        out = np.empty((self.n_rows, len(names)))
        for position, name in enumerate(names):
            out[:, position] = self.column(name).numbers()
        return out

    def _cells(self, name: str) -> list[Any]:
        key = self._keys[name]
        return [row.get(key) for row in self._rows]


def _find_keys(rows: Sequence[Any]) -> dict[str, Any]:
    """By their text, as a table's columns are named."""
    if others := [kind for kind in set(map(type, rows)) if not issubclass(kind, Mapping)]:
        row = next(at for at, row in enumerate(rows) if type(row) in others)
        raise TypeError(f"X is a list of dicts, but row {row} is a {type(rows[row]).__name__}.")
    keys = dict.fromkeys(chain.from_iterable(rows))
    by_name = {str(key): key for key in keys}
    if len(by_name) < len(keys):
        twin = next(key for key in keys if by_name[str(key)] != key)
        raise ValueError(
            f"X has the keys {twin!r} and {by_name[str(twin)]!r}, which name one column."
        )
    return by_name


class _Cells(Column):
    def __init__(self, name: str, cells: list[Any]) -> None:
        self.name, self._series = name, cells

    def numbers(self) -> np.ndarray:
        if _PLAIN_NUMBERS.issuperset(map(type, self._series)):
            try:
                return np.array(self._series, np.float64)
            except OverflowError:
                pass  # the slower way names the column
        return super().numbers()

    def first_infinity(self) -> int | None:
        found = (isinstance(v, float | np.floating) and np.isinf(v) for v in self._series)
        return next((row for row, is_infinite in enumerate(found) if is_infinite), None)

    def values(self) -> np.ndarray:
        return np.fromiter(self._series, object, len(self._series))

    @cached_property
    def levels(self) -> Levels:
        seen: dict[Any, int] = {}
        try:
            codes = [-1 if is_missing(v) else seen.setdefault(v, len(seen)) for v in self._series]
        except (TypeError, ValueError) as error:
            raise type_error(self.name, "holds lists, dicts or other objects") from error
        self._check_text_or_numbers(list(seen))
        return Levels(np.array(codes, np.intp), list(seen))

    @cached_property
    def times(self) -> Times | None:
        if _PLAIN_NUMBERS.union([str]).issuperset(map(type, self._series)):
            return None
        missing = [not np.ndim(cell) and is_missing(cell) for cell in self._series]
        return object_times(self.name, self.values(), np.array(missing, bool))

    def times_written_as(self, format: str | None) -> Times | None:
        """JSON has no dates, so here they may be text."""
        read, cells = date_reader(format), []
        for cell in self._series:
            try:
                if isinstance(cell, str):
                    cell = None if is_gap(cell) else read(cell.strip())
            except ValueError:
                form = f"the format {format!r}" if format else "ISO 8601 (2024-12-31 23:59)"
                problem = f"holds {cell[:40]!r}, which is not a date or time in {form}"
                raise ValueError(f"Column {self.name!r} of X {problem}.") from None
            cells.append(cell)
        parsed = _Cells(self.name, cells)
        if parsed.times is None and parsed.kind() == "empty":
            return Times("datetime", np.zeros(len(cells), np.int64), np.full(len(cells), np.nan))
        return parsed.times

    def _is_categorical(self) -> bool:
        return False

    def _is_stored_as_numbers(self) -> bool:
        return False

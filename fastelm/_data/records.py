"""A list of dicts, as a web service holds its rows. It is read without any table library."""

import difflib
from collections.abc import Iterator, Mapping, Sequence, Set
from itertools import chain
from typing import Any

import numpy as np

from fastelm._base.forking import cached_property
from fastelm._base.labels import is_missing
from .columns import Column, Levels, type_error, with_uuids_as_text
from .features import Features, infinity_error
from .number_text import PLAIN, NumberFormat
from .spelling import NO_MARKERS, Markers
from .tables import list_names
from .times import Times, object_times

_PLAIN_NUMBERS = {float, int, bool, type(None)}
_ALIKE = 0.8  # the share of their letters that a misspelt key has in common with the right one


def is_records(X: Any) -> bool:
    return isinstance(X, list | tuple) and len(X) > 0 and isinstance(X[0], Mapping)


class Records(Features):
    """The rows, and also each block of them, which has the members of a `Table`.

    A key that a row lacks is a missing value, whatever the other rows have.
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

    def column(self, name: str, markers: Markers = NO_MARKERS) -> Column:
        return _Cells(name, self._cells(name), markers)

    def numbers(
        self, names: Sequence[str], format: NumberFormat = PLAIN, markers: Markers = NO_MARKERS
    ) -> np.ndarray:
        out = np.empty((self.n_rows, len(names)))
        for position, name in enumerate(names):
            out[:, position] = self.column(name, markers).numbers(format)
        return out

    def check_spelling(self, needed: Sequence[str], known: Set[str]) -> None:
        """Refuse a row that lacks a key and has one much like it, or has none of the keys."""
        unknown = {
            str(key).casefold(): key for name, key in self._keys.items() if name not in known
        }
        for keys in dict.fromkeys(map(tuple, self._rows)) if unknown else ():
            names = set(map(str, keys))
            lacking = [name for name in needed if name not in names]
            if keys and len(known) > 1 and names.isdisjoint(known):
                raise ValueError(
                    f"A row of X has none of the model's columns, {list_names(needed)}. "
                    f"Its keys are {list_names(list(map(str, keys)))}."
                )
            own = [text for text, key in unknown.items() if key in keys] if lacking else []
            for name in lacking if own else ():
                for text in difflib.get_close_matches(name.casefold(), own, 1, _ALIKE):
                    raise ValueError(
                        f"A row of X lacks {name!r}, but has {unknown[text]!r}. Correct that key, "
                        f"or give {name!r} as None if it has no value."
                    )

    def _cells(self, name: str) -> list[Any]:
        key = self._keys.get(name, name)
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
    def __init__(self, name: str, cells: list[Any], markers: Markers) -> None:
        self.name, self._series, self._markers = name, cells, markers

    def numbers(self, format: NumberFormat = PLAIN) -> np.ndarray:
        is_plain = not (format.bare_limit or format.offset or self._markers.words)
        if is_plain and _PLAIN_NUMBERS.issuperset(map(type, self._series)):
            try:
                return np.array(self._series, np.float64)
            except OverflowError:
                pass  # the slower way names the column
        return super().numbers(format)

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
            raise type_error(self.name, "holds lists, dicts or other objects") from error
        return with_uuids_as_text(Levels(np.array(codes, np.intp), list(seen)))

    @cached_property
    def times(self) -> Times | None:
        if _PLAIN_NUMBERS.union([str]).issuperset(map(type, self._series)):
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

"""A `y` of numbers, or of several 0/1 labels a row: read it as a matrix, and check it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from fastelm._base.errors import ParameterError, ParameterTypeError, named
from fastelm._base.labels import check_length, is_missing
from fastelm._data.arrays import NUMBER_TYPES, is_sparse
from fastelm._data.tables import Table, is_dask, is_table, list_names

MAX_TARGETS = 1_000
LARGEST_TARGET = 1e300  # leaves room for a prediction to overshoot
_Y = named("y")


@dataclass(frozen=True)
class NamedColumns:
    """A y from a file, which has names but needs no table library."""

    values: np.ndarray
    names: tuple[str, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape


class Targets(NamedTuple):
    """The columns of y. Its `read` methods take any part of a y that has the same ones."""

    width: int
    names: tuple[str, ...] | None  # if y was a table
    is_flat: bool  # y was 1-D

    @classmethod
    def of(cls, y: Any) -> Self:
        if y is None:
            raise ValueError("This call requires y to be passed, but the target y is None.")
        names = _column_names(y)
        shape: Any = y.shape if names or is_dask(y) or is_sparse(y) else _as_array(y).shape
        if len(shape) == 2 and not 0 < shape[1] <= MAX_TARGETS:
            limit = f"it needs from 1 to {MAX_TARGETS:,}"
            raise ParameterError(f"{_Y} has {shape[1]:,} columns, and {limit}.")
        _check_dimensions(y, shape)
        return cls(shape[1], names, False) if len(shape) == 2 else cls(1, None, True)

    @property
    def keys(self) -> tuple[Any, ...]:
        """Each column's name, or else its position."""
        return self.names or tuple(range(self.width))

    def positions_in(self, given: "Targets") -> list[int]:
        """Where these columns are in another y: by name, if both have names."""
        if self.names and given.names:
            if lacking := [name for name in self.names if name not in given.names]:
                problem = f"lacks columns that the model predicts: {list_names(lacking)}"
                raise ParameterError(f"{_Y} {problem}. They are matched by name.")
            return list(map(given.names.index, self.names))
        if given.width != self.width:
            problem = f"has {given.width:,} columns, but the model predicts {self.width:,}"
            raise ParameterError(f"{_Y} {problem}.")
        return list(range(self.width))

    def read(self, y: Any, n_rows: int | None, first_row: int) -> np.ndarray:
        """As finite floats, (rows, columns)."""
        values = self._numbers(y, n_rows, first_row).astype(np.float64, copy=False)
        if (wrong := ~(np.abs(values) <= LARGEST_TARGET)).any():
            value, place = self.first(values, wrong, first_row)
            found = "infinity" if np.isinf(value) else f"{value:g}, over the limit of 1e300,"
            raise ParameterError(f"{_Y} holds {found} {place}. Drop the row or correct it.")
        return values

    def read_labels(self, y: Any, n_rows: int | None, first_row: int) -> np.ndarray:
        """As booleans, (rows, labels)."""
        values = self._numbers(y, n_rows, first_row)
        if (wrong := (values != 0) & (values != 1)).any():
            value, place = self.first(values, wrong, first_row)
            raise ParameterError(
                f"{_Y} has several columns, so each must be a label of 0 or 1, but it holds "
                f"{value:g} {place}. For classes give one column; for numbers, use "
                "fastelm.fit_regressor."
            )
        return values.astype(bool, copy=False)

    def _numbers(self, y: Any, n_rows: int | None, first_row: int) -> np.ndarray:
        own = Targets.of(y)
        values = _as_array(y)
        values = values[:, None] if own.is_flat else values
        if n_rows is not None:
            check_length("y", len(values), n_rows)
        if (positions := self.positions_in(own)) != list(range(own.width)):
            values = values[:, positions]
        if values.dtype.kind not in "biuf":
            values = self._from_objects(values, first_row)
        if values.dtype.kind == "f" and (missing := np.isnan(values)).any():
            place = self.first(values, missing, first_row)[1]
            problem = f"has a missing value (None, NaN or null) {place}"
            raise ParameterError(f"{_Y} {problem}. Drop the row or fill it in.")
        return values

    def _from_objects(self, values: np.ndarray, first_row: int) -> np.ndarray:
        if values.dtype.kind == "c":
            raise ValueError("Complex data not supported: y holds complex numbers.")
        if values.dtype.kind in "mM":
            problem = "holds dates or durations. Convert them to numbers, such as days"
            raise ParameterTypeError(f"{_Y} {problem}.")
        values = values.astype(object)
        if odd := {kind for kind in set(map(type, values.flat)) if not _is_number(kind)}:
            is_odd = np.frompyfunc(lambda value: type(value) in odd, 1, 1)(values).astype(bool)
            value, place = self.first(values, is_odd, first_row)
            if not (np.ndim(value) == 0 and is_missing(value)):
                found = "text" if isinstance(value, str | bytes) else f"a {type(value).__name__}"
                raise ParameterError(
                    f"{_Y} must hold numbers, but it holds {found}, {value!r:.40}, {place}. "
                    "Convert it; or, for classes, give fastelm.fit a single column."
                )
            values[is_odd] = np.nan
        try:
            return values.astype(np.float64)
        except OverflowError:
            raise ParameterError(f"{_Y} holds a number too large for float64.") from None

    def first(self, values: np.ndarray, mask: np.ndarray, first_row: int) -> tuple[Any, str]:
        """The first value in the mask, and where it is, for a message."""
        row, column = divmod(int(mask.argmax()), self.width)
        where = "" if self.is_flat else f", column {self.keys[column]!r}"
        return values[row, column], f"at row {first_row + row}{where}"


class Units(NamedTuple):
    """Networks learn each target less its `centre`, over its `scale`."""

    centre: np.ndarray
    scale: np.ndarray

    def standardise(self, y: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return (y - self.centre) / self.scale

    def restore(self, scores: np.ndarray) -> np.ndarray:
        return scores * self.scale + self.centre


LABEL_UNITS = Units(np.array(0.5), np.array(0.5))  # which make targets of ±1


def label_type(y: Any) -> np.dtype:
    """That of a 0/1 matrix, in which its predictions come back."""
    dtype = _as_array(getattr(y, "_meta", y)).dtype
    return dtype if dtype.kind in "biuf" else np.dtype(np.int64)


def series_name(y: Any) -> str | None:
    """A Dask array has a name too, but it is that of its tasks."""
    name = y.name if type(y).__name__ == "Series" else None
    return name if isinstance(name, str) and name else None


def has_several_columns(y: Any) -> bool:
    """A list of tuples doesn't: a tuple can be a class label."""
    if isinstance(y, list | tuple):
        return bool(y) and isinstance(y[0], list | np.ndarray) and np.size(y[0]) > 1
    shape: Any = getattr(y, "shape", ())
    return len(shape) == 2 and shape[1] > 1


def _column_names(y: Any) -> tuple[str, ...] | None:
    if isinstance(y, NamedColumns):
        return y.names
    if not (is_table(y) or (is_dask(y) and hasattr(type(y), "iloc") and y.ndim == 2)):
        return None
    names = tuple(map(str, y.schema.names if hasattr(type(y), "column_names") else y.columns))
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ParameterError(f"{_Y} has duplicate column names: {list_names(repeated)}.")
    return names


def _as_array(y: Any) -> Any:
    if isinstance(y, NamedColumns):
        return y.values
    if is_sparse(y):
        return np.asarray(y.toarray())
    if is_table(y) and len(y.columns):
        # A column at a time, so that each keeps its type and its nulls.
        table = Table(y)
        columns = [_as_array(table.frame.get_column(name).to_native()) for name in table.names]
        is_plain = all(column.dtype.kind in "biuf" for column in columns)
        return np.column_stack(columns if is_plain else [_objects(own) for own in columns])
    if np.ma.is_masked(y):
        return np.array(y.tolist(), object)
    if isinstance(nulls := getattr(y, "null_count", None), int) and nulls:
        return np.array(y.to_pylist(), object)  # NumPy would misread a dictionary's nulls
    try:
        values = np.asarray(y)
    except ValueError as error:
        raise ParameterError(f"{_Y} must have equally many values in each row: {error}") from None
    # NumPy makes text of a list's numbers too, which would hide the cell that is wrong.
    return np.array(y, object) if values.dtype.kind in "US" else values


def _is_number(kind: type) -> bool:
    return issubclass(kind, NUMBER_TYPES) and kind is not np.timedelta64  # NumPy counts it as one


def _objects(column: np.ndarray) -> np.ndarray:
    """`astype` would turn nanosecond times into integers."""
    return np.fromiter(column, object, len(column))


def _check_dimensions(y: Any, shape: Sequence[int]) -> None:
    if len(shape) not in (1, 2):
        found = f"a {type(y).__name__} of shape {tuple(shape)}"
        raise ParameterError(
            f"{_Y} must have a value or a row for each row of X, but it is {found}."
        )

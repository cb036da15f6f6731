"""Check the inputs that have one value a row, and turn labels of any type into class codes."""

from collections.abc import Iterable
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np

from .errors import ParameterError, ParameterTypeError, named

MAX_CLASSES = 1_000
_FOR_NUMBERS = "To predict numbers, use fastelm.fit_regressor, or task='regression' in evaluate."
# Labels are handled in blocks, since sorting or comparing text makes temporary copies.
_BLOCK = 1 << 18


def as_column(values: Any, name: str, n_rows: int | None = None) -> np.ndarray:
    if values is None:
        raise ValueError(f"This call requires {name} to be passed, but the target {name} is None.")
    if np.ma.isMaskedArray(values) and np.ma.is_masked(values):
        raise _missing(name, int(np.argmax(np.ma.getmaskarray(values))))
    # NumPy would read the nulls of an Arrow dictionary column as one of its values.
    if isinstance(nulls := getattr(values, "null_count", None), int) and nulls:
        raise _missing(name, int(np.argmax(values.is_null())))
    if isinstance(values, list | tuple) and not _is_plain(values):
        # NumPy would turn [1, "a"] into text, enums into their names, and tuples into columns.
        column = np.fromiter(values, object, len(values))
    else:
        try:
            column = np.asarray(values)
        except ValueError as error:
            raise ParameterError(f"{named(name)} must hold one value a row: {error}") from None
    if column.ndim == 2 and column.shape[1] == 1:
        column = column[:, 0]
    if column.ndim != 1:
        found = f"a {type(values).__name__} of shape {column.shape}"
        raise ParameterError(f"{named(name)} must be 1-D, with one value a row, but it is {found}.")
    if n_rows is not None:
        check_length(name, len(column), n_rows)
    return column.astype(object) if column.dtype.kind == "T" else column


def check_length(name: str, found: int, n_rows: int) -> None:
    if found != n_rows:
        counts = f"{found:,} values for {n_rows:,} rows"
        raise ParameterError(f"Mismatched lengths: {named(name)} has {counts}.")


def _is_plain(values: Iterable[Any]) -> bool:
    kinds = set(map(type, values))
    if kinds == {int}:
        return all(-(2**63) <= end < 2**63 for end in (min(values), max(values)))
    numbers = all(k in (bool, int, float) or issubclass(k, np.number | np.bool_) for k in kinds)
    families = {str, np.str_}, {bytes, np.bytes_}, {list, np.ndarray}, {np.datetime64}
    return numbers or any(kinds <= family for family in families)


def as_weights(
    values: Any, n_rows: int, first_row: int = 0, name: str = "sample_weight"
) -> np.ndarray | None:
    if values is None:
        return None
    column, name = as_column(values, name, n_rows), named(name)
    try:
        if column.dtype.kind not in "biufO":
            raise TypeError(f"its type is {column.dtype}")
        weight = np.ascontiguousarray(column, np.float64)
    except (TypeError, ValueError) as error:
        raise ParameterTypeError(f"{name} must hold real numbers: {error}.") from None
    wrong = ~((weight >= 0) & (weight <= 1e100))
    if wrong.any():
        row = int(wrong.argmax())
        raise ParameterError(
            f"{name} is {weight[row]} at row {first_row + row}, but it must be "
            "finite (at most 1e100) and not negative."
        )
    return weight


def _missing(name: str, row: int) -> ValueError:
    problem = f"has a missing value (None, NaN or null) at row {row}"
    return ParameterError(f"{named(name)} {problem}. Drop the row or fill it in.")


def is_missing(value: Any) -> bool:
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas.NA has no truth value
        return True


def distinct(column: np.ndarray, name: str, first_row: int = 0) -> np.ndarray:
    """The sorted distinct values. A missing one is refused."""
    if column.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} holds complex numbers.")
    if column.dtype == object:
        try:
            values = set(column)
        except TypeError as error:
            raise TypeError(f"The values of {name} must be hashable: {error}.") from None
        if any(map(is_missing, values)):
            row = next(i for i, value in enumerate(column) if is_missing(value))
            raise _missing(name, first_row + row)
        return sorted_objects(values)
    if column.dtype.kind in "fmM" and (missing := column != column).any():
        raise _missing(name, first_row + int(missing.argmax()))
    if len(column) <= _BLOCK:
        return np.unique(column)
    return union([np.unique(column[at : at + _BLOCK]) for at in range(0, len(column), _BLOCK)])


def union(found: list[np.ndarray]) -> np.ndarray:
    """Merge results of `distinct`."""
    found = [own for own in found if len(own)] or found[:1]
    kinds = {"number" if own.dtype.kind in "biuf" else own.dtype.kind for own in found}
    if len(found) == 1:
        return found[0]
    if len(kinds) > 1 or "O" in kinds:
        return sorted_objects({value for own in found for value in own.tolist()})
    return np.unique(np.concatenate(found))


def sorted_objects(values: set[Any]) -> np.ndarray:
    try:
        ordered = sorted(values)
    except TypeError:
        ordered = sorted(values, key=lambda value: (type(value).__name__, repr(value)))
    return np.fromiter(ordered, object, len(ordered))


def check_discrete(labels: np.ndarray, name: str = "y") -> None:
    """Refuse the distinct values of something that isn't a set of classes."""
    if labels.dtype.kind in "fO":
        for label in labels[: MAX_CLASSES + 1].tolist():
            fractional = isinstance(label, Real | Decimal) and not isinstance(label, Integral)
            if fractional and not float(label).is_integer():
                raise ValueError(
                    f"Unknown label type: {name} looks continuous (it holds {label}). "
                    "Classification needs class labels: whole numbers, booleans or text. "
                    f"{_FOR_NUMBERS}"
                )
    if len(labels) > MAX_CLASSES:
        raise ValueError(
            f"{name} has {len(labels):,} distinct values, and the limit is {MAX_CLASSES:,} "
            f"classes. Is it a continuous target, or an id? {_FOR_NUMBERS}"
        )


def encode(column: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Each value's position in `known`, which `distinct` sorted, or -1."""
    kinds = column.dtype.kind + known.dtype.kind
    comparable = set(kinds) <= set("biuf") or (kinds[0] == kinds[1] != "O")
    codes = np.empty(len(column), np.int32)
    positions = {} if comparable else {value: i for i, value in enumerate(known.tolist())}
    for at in range(0, len(column), _BLOCK):
        block = column[at : at + _BLOCK]
        if comparable:
            found = np.minimum(np.searchsorted(known, block), len(known) - 1)
            codes[at : at + _BLOCK] = np.where(known[found] == block, found, -1)
        else:
            codes[at : at + _BLOCK] = [positions.get(value, -1) for value in block.tolist()]
    return codes


def check_known(found: np.ndarray, classes: np.ndarray, remedy: str) -> None:
    """Refuse distinct values of y that aren't a model's classes."""
    if len(unknown := found[encode(found, classes) < 0]):
        raise ValueError(
            f"y holds {show(unknown)}, but the model's classes are {show(classes)}. {remedy}"
        )


def find_class(label: Any, classes: np.ndarray, name: str) -> int:
    times = classes.dtype.kind in "mM"  # as a list, nanosecond times would become integers
    for code, known in enumerate(classes if times else classes.tolist()):
        if label == known:
            return code
    problem = f"names {label!r}, which is not one of the classes {show(classes)}"
    raise ParameterError(f"{named(name)} {problem}.")


def label_at(classes: np.ndarray, code: int) -> Any:
    """As a Python value, unless it is a time, which might become an integer."""
    return classes[code] if classes.dtype.kind in "mM" else classes[code : code + 1].item()


def show(labels: np.ndarray) -> str:
    return ", ".join(map(repr, labels[:10].tolist())) + (", ..." if len(labels) > 10 else "")


def plain(label: Any) -> Any:
    """The label as JSON can hold it."""
    label = label.item() if isinstance(label, np.generic) else label
    return label if isinstance(label, bool | int | float | str) else str(label)

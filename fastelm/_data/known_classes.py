"""Find labels among a fitted model's classes, however they are spelt."""

from typing import Any

import numpy as np

from fastelm._base import labels
from fastelm._base.errors import ParameterError
from .spelling import level_text, spelling_key


def match_classes(found: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Each label's code: of its equal, or else of the one class that is spelt like it, or -1.

    A model that was fitted on a CSV has the class "1" where a table has the label 1.
    """
    codes = labels.encode(found, classes)
    if (codes < 0).any():
        by_key: dict[str, int] = {}
        for code, label in enumerate(classes):
            key = spelling_key(level_text(label))
            by_key[key] = -1 if key in by_key else code
        codes[codes < 0] = [by_key.get(spelling_key(level_text(x)), -1) for x in found[codes < 0]]
    return codes


def check_spelt_like(found: np.ndarray, classes: np.ndarray, remedy: str) -> None:
    labels.check_known(found[match_classes(found, classes) < 0], classes, remedy)


def class_order(y: Any, classes: np.ndarray) -> list[int]:
    """The codes in the order that y declares for its labels, if it does, and then any others."""
    declared = declared_order(y)
    codes = match_classes(np.fromiter(declared, object, len(declared)), classes)
    return list(dict.fromkeys([*codes[codes >= 0].tolist(), *range(len(classes))]))


def find_known_class(label: Any, classes: np.ndarray, name: str) -> int:
    """As `labels.find_class`, in any spelling."""
    try:
        return labels.find_class(label, classes, name)
    except ParameterError:
        is_plain = isinstance(label, str | int | float | np.generic)
        if is_plain and (code := match_classes(np.array([label], object), classes)[0]) >= 0:
            return int(code)
        raise


def declared_order(values: Any) -> list[Any]:
    """The levels of an ordered categorical column, of any table library or of Dask."""
    dtype: Any = getattr(values, "dtype", getattr(values, "type", None))
    is_ordered = getattr(dtype, "ordered", False) or type(dtype).__name__ == "Enum"  # of Polars
    if not is_ordered:
        return []
    if hasattr(dtype, "categories"):
        return list(dtype.categories)
    chunks = getattr(values, "chunks", [values])  # of Arrow
    return list(dict.fromkeys(level for own in chunks for level in own.dictionary.to_pylist()))

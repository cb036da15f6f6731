"""Read a saved encoding's fields, trusting none of them."""

from typing import Any

import numpy as np


def require(condition: object, what: str) -> None:
    if not condition:
        raise ValueError(f"The saved encoding is inconsistent: {what}.")


def stored_value(meta: Any, name: str, kind: type) -> Any:
    valid = isinstance(meta, dict) and type(meta.get(name)) is kind
    require(valid, f"{name!r} is missing or has the wrong type")
    return meta[name]


def stored_count(meta: Any, name: str, *, least: int = 0, most: int = 2**63 - 1) -> int:
    count = stored_value(meta, name, int)
    require(least <= count <= most, f"{name!r} is out of range")
    return count


def stored_array(
    arrays: dict[str, np.ndarray], name: str, dtype: type, shape: tuple[int | None, ...]
) -> np.ndarray:
    """Return a read-only copy of a finite array; None in `shape` allows any length."""
    array = arrays.get(name)
    if not isinstance(array, np.ndarray) or array.dtype.type is not dtype:
        raise ValueError(f"The saved encoding is inconsistent: {name!r} is missing or mistyped.")
    fits = array.ndim == len(shape) and all(
        wanted in (None, found) for wanted, found in zip(shape, array.shape, strict=True)
    )
    require(fits, f"{name!r} has the wrong shape")
    require(np.isfinite(array).all(), f"{name!r} is not finite")
    return read_only(np.array(array, dtype=dtype, order="C"))


def read_only(array: np.ndarray) -> np.ndarray:
    array.setflags(write=False)
    return array

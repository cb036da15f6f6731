"""Rows pair up by position. Refuse pandas inputs whose indexes ask for another pairing."""

from typing import Any

from fastelm._base.errors import ParameterError, named


def check_pairing(X: Any, **per_row: Any) -> None:
    """`per_row` has the inputs with a value for each row of X, by their parameters' names.

    Indexes with other labels say nothing of the order, as after `reset_index` on one of them.
    """
    given = {"X": X, **per_row}
    indexes = [(name, own.index) for name, own in given.items() if is_pandas(own)]
    for at, (name, index) in enumerate(indexes):
        for first, other in indexes[:at]:
            if _is_reordered(index, other):
                raise misaligned(first, name)


def is_pandas(value: Any) -> bool:
    """A Series or DataFrame in memory. Dask's have `iloc`, but no `iat`."""
    return hasattr(type(value), "iat")


def misaligned(first: str, second: str, advice: str = "") -> ParameterError:
    advice = advice or (
        f"To pair rows by label, pass {second}.loc[{first}.index]; to pair them by position, "
        f"pass {second}.to_numpy()."
    )
    return ParameterError(
        f"{named(first)} and {named(second)} have the same index in different orders. {advice}"
    )


def _is_reordered(index: Any, other: Any) -> bool:
    if (len(index), index.nlevels) != (len(other), other.nlevels) or index.equals(other):
        return False
    # `equals` also compares types, which for the same labels may differ.
    is_same_set = index.isin(other).all() and other.isin(index).all()
    return bool(is_same_set) and not index.astype(object).equals(other.astype(object))

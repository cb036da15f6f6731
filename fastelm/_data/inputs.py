"""Recognise each kind of input."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .arrays import ArrayFeatures, as_array, as_floats
from .features import Features, Raw
from .records import Records, is_records
from .sparse import SparseFeatures, as_csr, is_sparse
from .tables import Table, TableFeatures, concat_tables, is_table


def as_features(X: Any) -> Features:
    """Wrap the caller's X, without copying or changing it."""
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "fiub" and X.shape[1]:
        return ArrayFeatures(X)  # predicting one row takes microseconds: skip the other tests
    if isinstance(X, Features):
        return X
    if is_table(X):
        return TableFeatures(X)
    if is_sparse(X):
        return SparseFeatures(X)
    if is_records(X):
        return Records(X)
    if isinstance(X, Mapping):
        raise TypeError(
            "X is a dict. Put one row in a list, as in [row]; or make a table of a dict of columns."
        )
    if hasattr(type(X), "columns"):
        _refuse_lazy_table(X)
    return ArrayFeatures(as_array(X))


def as_table(X: Any) -> Table | Records | None:
    """The columns by name, if X has names."""
    if isinstance(X, Records):
        return X
    return Table(X) if is_table(X) else Records(X) if is_records(X) else None


def is_dask(value: Any) -> bool:
    """Told without importing Dask, which most callers don't use."""
    return hasattr(type(value), "__dask_graph__")


def concat(blocks: list[Raw]) -> Raw:
    """Join one or more blocks of one input, in order."""
    if is_table(blocks[0]):
        return concat_tables(blocks)
    if is_sparse(blocks[0]):
        from scipy.sparse import vstack

        return vstack([as_csr(block) for block in blocks], format="csr")
    arrays = list(map(as_array, blocks))
    are_whole = all(type(own) is np.ndarray and own.dtype.kind in "iu" for own in arrays)
    return np.concatenate(arrays if are_whole else list(map(as_floats, arrays)))


def _refuse_lazy_table(X: Any) -> None:
    import narwhals.stable.v2 as nw

    if isinstance(nw.from_native(X, pass_through=True), nw.LazyFrame):
        raise TypeError(
            f"X is a lazy table ({type(X).__name__}), whose rows are not computed yet. Load it as "
            "a pandas, Polars or Arrow table first, for example with X.collect()."
        )

"""Tell local input from Dask's, without importing Dask for those who don't use it."""

from typing import Any

from fastelm._engine.dataset import Dataset, local_dataset


def is_dask(value: Any) -> bool:
    return hasattr(type(value), "__dask_graph__")


def as_dataset(X: Any, y: Any, sample_weight: Any, groups: Any) -> Dataset:
    if is_dask(X):
        from fastelm._dask import dask_dataset

        return dask_dataset(X, y, sample_weight, groups)
    return local_dataset(X, y, sample_weight, groups)

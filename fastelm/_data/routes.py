"""Send training input down the local route, or Dask's."""

from typing import Any

from .inputs import is_dask
from .partitions import Partitions, local_partitions


def as_partitions(X: Any, y: Any, sample_weight: Any, groups: Any) -> Partitions:
    if is_dask(X):
        from .dask import dask_partitions

        return dask_partitions(X, y, sample_weight, groups)
    return local_partitions(X, y, sample_weight, groups)

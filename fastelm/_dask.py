"""Dask collections as datasets: each worker runs the engine's own stages on its partitions.

Tasks are pure, and are merged in a fixed tree. So a lost worker's tasks are simply run again,
with the same result. Nothing is persisted: every pass reads the caller's graph afresh.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import dask
import dask.array as da
import numpy as np

from fastelm._engine.dataset import Dataset, Summary, Targets, check_targets
from fastelm._engine.predictor import Predictor
from fastelm._features import Features, as_features
from fastelm._features.base import check_shape
from fastelm._inputs import is_dask
from fastelm._labels import as_column, check_length
from fastelm._runtime.pool import Pool, open_pool


def _opaque(value: Any) -> Any:
    """Put a value in the graph once, and keep Dask from searching or hashing it."""
    return dask.delayed(value, traverse=False, pure=False)


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


def _task(function: Any, *arguments: Any) -> Any:
    return dask.delayed(_call, pure=False)(function, *arguments)


class DaskDataset(Dataset):
    def __init__(
        self, features: list[Any], targets: list[Any], sizes: list[int], grouped: bool
    ) -> None:
        self.features, self.targets, self.sizes, self.grouped = features, targets, sizes, grouped

    def survey(self, function: Callable[[Targets], Summary]) -> list[Summary]:
        shared = _opaque(function)
        return list(dask.compute(*(_task(shared, targets) for targets in self.targets)))

    def annotate(self, function: Callable[..., Targets], *arguments: Sequence[Any]) -> Dataset:
        shared = _opaque(function)
        targets = [
            _task(shared, targets, *map(_opaque, own))
            for targets, *own in zip(self.targets, *arguments, strict=True)
        ]
        return DaskDataset(self.features, targets, self.sizes, self.grouped)

    def reduce(
        self,
        function: Callable[[Features, Targets, Pool], Summary],
        merge: Callable[[Summary, Summary], Summary],
        pool: Pool,
    ) -> Summary:
        summarise, join = _opaque(partial(_summarise, function)), _opaque(partial(_join, merge))
        level = [_task(summarise, *pair) for pair in zip(self.features, self.targets, strict=True)]
        while len(level) > 1:
            pairs = zip(level[::2], level[1::2], strict=False)
            level = [_task(join, *pair) for pair in pairs] + level[len(level) // 2 * 2 :]
        return level[0].compute()


def _summarise(
    function: Callable[[Features, Targets, Pool], Summary], partition: Any, targets: Targets
) -> Summary:
    features = as_features(partition)
    check_length("A partition of y", len(targets.y), features.n_rows)
    try:
        features.check()
    except ValueError as error:
        raise ValueError(f"In the partition from row {targets.start:,}: {error}") from None
    with open_pool(1) as pool:  # Dask's own threads are the parallelism
        return function(features, targets, pool)


def _join(merge: Callable[[Summary, Summary], Summary], first: Summary, second: Summary) -> Summary:
    with open_pool(1):
        return merge(first, second)


def _whole_rows(collection: Any, name: str) -> Any:
    if not hasattr(collection, "npartitions") or not hasattr(collection, "ndim"):
        raise TypeError(f"{name} must be a Dask array or DataFrame, not {type(collection)}.")
    if isinstance(collection, da.Array) and collection.ndim == 2 and collection.numblocks[1] > 1:
        return collection.rechunk({1: -1})
    return collection


def _features(X: Any) -> Any:
    X = _whole_rows(X, "X")
    check_shape(X.shape if isinstance(X, da.Array) else (0, *X._meta.shape[1:]))
    return X


def _partitions(collection: Any) -> tuple[list[Any], list[int]]:
    """Each partition as a task, and its number of rows."""
    pieces = collection.to_delayed()
    if isinstance(collection, da.Array):
        pieces = list(pieces.ravel())
        if not np.isnan(collection.shape[0]):
            return pieces, list(collection.chunks[0])
    return pieces, list(dask.compute(*(_task(_length, piece) for piece in pieces)))


def _length(partition: Any) -> int:
    return int(partition.shape[0])


def _aligned(values: Any, name: str, sizes: list[int]) -> list[Any]:
    """Cut one value a row at the boundaries of X's partitions. Rows pair up by position."""
    if values is None and name != "y":
        return [None] * len(sizes)
    starts = [0, *accumulate(sizes)]
    if not is_dask(values):
        return list(map(_opaque, np.split(as_column(values, name, starts[-1]), starts[1:-1])))
    pieces, own_sizes = _partitions(_whole_rows(values, name))
    check_length(name, sum(own_sizes), starts[-1])
    if own_sizes == sizes:
        return pieces
    own_starts = np.array([0, *accumulate(own_sizes)])
    aligned = []
    for start, size in zip(starts, sizes, strict=False):
        first = min(int(own_starts.searchsorted(start, "right")), len(pieces)) - 1
        stop = max(first + 1, int(own_starts.searchsorted(start + size)))
        aligned.append(_task(_cut, name, start - own_starts[first], size, *pieces[first:stop]))
    return aligned


def _cut(name: str, skip: int, size: int, *pieces: Any) -> np.ndarray:
    columns = [as_column(piece, name) for piece in pieces]
    return np.concatenate([c for c in columns if len(c)] or columns)[skip : skip + size]


def dask_dataset(X: Any, y: Any, sample_weight: Any, groups: Any) -> DaskDataset:
    features, sizes = _partitions(_features(X))
    columns = {"y": y, "sample_weight": sample_weight, "groups": groups}
    aligned = [_aligned(values, name, sizes) for name, values in columns.items()]
    starts = [0, *accumulate(sizes)]
    filled = [i for i, size in enumerate(sizes) if size]
    targets = [_task(check_targets, sizes[i], *(a[i] for a in aligned), starts[i]) for i in filled]
    return DaskDataset(
        [features[i] for i in filled], targets, [sizes[i] for i in filled], groups is not None
    )


def apply_lazily(
    predictor: Predictor, X: Any, finish: Callable[[np.ndarray], np.ndarray]
) -> da.Array:
    """A Dask array with a chunk for each of X's partitions."""
    X = _features(X)
    if isinstance(X, da.Array):  # a wrong width can be refused without computing anything
        predictor.encoder.encode(np.empty((0, X.shape[1])))
    empty = predictor.nothing(finish)
    score = _opaque(partial(_score_partition, predictor, finish))
    pieces = X.to_delayed()
    if isinstance(X, da.Array):
        pieces, sizes = pieces.ravel(), X.chunks[0]
    else:
        sizes = [np.nan] * len(pieces)
    blocks = [
        da.from_delayed(_task(score, piece), (size, *empty.shape[1:]), meta=empty)
        for piece, size in zip(pieces, sizes, strict=True)
    ]
    return da.concatenate(blocks)


def _score_partition(
    predictor: Predictor, finish: Callable[[np.ndarray], np.ndarray], partition: Any
) -> np.ndarray:
    return predictor.apply(as_features(partition), finish, n_jobs=1)

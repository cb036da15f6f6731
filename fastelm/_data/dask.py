"""Dask collections as `Partitions`: each worker runs a fit's own stages on the rows it holds.

Tasks are pure, and are merged in a fixed tree. So a lost worker's tasks are simply run again,
with the same result. Every pass reads the caller's graph afresh, unless it has a join or shuffle.
"""

import operator
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np

from fastelm._base.labels import as_column, check_length
from fastelm._base.pool import Pool, open_pool
from . import dask_order as order
from .features import check_shape
from .inputs import as_features, is_dask
from .partitions import (
    UNLABELLED,
    Merge,
    Partitions,
    ReadY,
    Result,
    RowInfo,
    Summarise,
    check_row_info,
)
from .sparse import is_sparse


def _opaque(value: Any) -> Any:
    """Put a value in the graph once, and keep Dask from searching or hashing it."""
    return dask.delayed(value, traverse=False, pure=False)


def _task(function: Any, *arguments: Any) -> Any:
    return dask.delayed(operator.call, pure=False)(function, *arguments)


@dataclass
class DaskPartitions(Partitions):
    features: list[Any]  # a task for each partition, as is `info`
    info: list[Any]
    sizes: list[int]
    grouped: bool
    n_columns: int
    sparse: bool
    seen_rows: list[int]  # the probes of the first pass, as are `seen_labels`
    seen_labels: list[int] = field(default_factory=list)

    def columns(self) -> tuple[int, bool]:
        return self.n_columns, self.sparse

    def with_y(self, change: Callable[[np.ndarray], np.ndarray]) -> Partitions:
        changed = super().with_y(change)
        assert isinstance(changed, DaskPartitions)
        return replace(changed, seen_labels=[])  # as its probes will differ

    def _update(self, function: Callable[..., RowInfo], each: Sequence[Any]) -> Partitions:
        shared, items = _opaque(function), zip(self.info, *each, strict=True)
        return replace(self, info=[_task(shared, info, *map(_opaque, own)) for info, *own in items])

    def survey(self, function: Callable[[RowInfo], Result]) -> list[Result]:
        shared = _opaque(partial(_survey, function))
        results = dask.compute(*(_task(shared, info) for info in self.info))
        order.check_same("y", self.seen_labels, [probe for _, probe in results])
        return [result for result, _ in results]

    def reduce(self, summarise: Summarise[Result], merge: Merge[Result], pool: Pool) -> Result:
        leaf, join = _opaque(partial(_summarise, summarise)), _opaque(partial(_join, merge))
        level = [_task(leaf, *pair) for pair in zip(self.features, self.info, strict=True)]
        while len(level) > 1:
            pairs = zip(level[::2], level[1::2], strict=False)
            level = [_task(join, *pair) for pair in pairs] + level[len(level) // 2 * 2 :]
        result, of_rows, of_labels = level[0].compute()
        order.check_same("X", self.seen_rows, of_rows)
        order.check_same("y", self.seen_labels, of_labels)
        return result


# A summary, with the probes of its partitions' rows and labels.
_Probed = tuple[Result, list[int], list[int]]


def _survey(function: Callable[[RowInfo], Result], info: RowInfo) -> tuple[Result, int]:
    return function(info), order.probe_labels(info)


def _summarise(summarise: Summarise[Result], partition: Any, info: RowInfo) -> _Probed[Result]:
    features = as_features(partition)
    try:
        check_length("y", len(info.y), features.n_rows)
        features.check()
    except ValueError as error:
        raise ValueError(f"In the partition from row {info.start:,}: {error}") from None
    with open_pool(1) as pool:  # Dask's own threads are the parallelism
        result = summarise(features, info, pool)
    return result, [order.probe_rows(features)], [order.probe_labels(info)]


def _join(merge: Merge[Result], first: _Probed[Result], second: _Probed[Result]) -> _Probed[Result]:
    with open_pool(1):
        return merge(first[0], second[0]), first[1] + second[1], first[2] + second[2]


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


class _Measured(NamedTuple):
    """A collection's partitions. If they had to be read to find their sizes, their probes too."""

    tasks: list[Any]
    sizes: list[int]
    labels: Any = None  # the probe of its pandas index
    rows: Sequence[int] = ()


def _measure(collection: Any, tasks: list[Any], is_features: bool) -> _Measured:
    if isinstance(collection, da.Array) and not np.isnan(collection.shape[0]):
        return _Measured(tasks, list(collection.chunks[0]))
    results = dask.compute(*(_task(_measure_one, task, is_features) for task in tasks))
    sizes, indexes, rows = map(list, zip(*results, strict=True))
    return _Measured(tasks, sizes, order.whole_index(indexes, sizes), rows)


def _measure_one(partition: Any, is_features: bool) -> tuple[int, Any, int]:
    rows = order.probe_rows(partition) if is_features else 0
    return partition.shape[0], order.probe_index(partition), rows


def _aligned(values: Any, name: str, X: _Measured, read_y: ReadY) -> list[Any]:
    """Cut one value a row at the boundaries of X's partitions. Rows pair up by position."""
    sizes, starts = X.sizes, [0, *accumulate(X.sizes)]
    if values is UNLABELLED or (values is None and name != "y"):
        return [values] * len(sizes)
    read: ReadY = read_y if name == "y" else lambda own, n_rows, _: as_column(own, name, n_rows)
    if not isinstance(values, _Measured):
        order.check_indexes(name, order.probe_index(values), X.labels)
        return list(map(_opaque, np.split(read(values, starts[-1], 0), starts[1:-1])))
    partitions, own_sizes = values.tasks, values.sizes
    check_length(name, sum(own_sizes), starts[-1])
    order.check_indexes(name, values.labels, X.labels)
    if own_sizes == sizes:
        return partitions
    own_starts = np.array([0, *accumulate(own_sizes)])
    aligned = []
    for start, size in zip(starts, sizes, strict=False):
        first = min(int(own_starts.searchsorted(start, "right")), len(partitions)) - 1
        stop = max(first + 1, int(own_starts.searchsorted(start + size)))
        cut = _opaque(partial(_cut, read, own_starts[first:stop].tolist(), start, size))
        aligned.append(_task(cut, *partitions[first:stop]))
    return aligned


def _cut(read: ReadY, starts: list[int], start: int, size: int, *partitions: Any) -> np.ndarray:
    columns = [read(own, None, first) for own, first in zip(partitions, starts, strict=True)]
    skip = start - starts[0]
    return np.concatenate([c for c in columns if len(c)] or columns)[skip : skip + size]


def dask_partitions(
    X: Any, y: Any, sample_weight: Any, groups: Any, read_y: ReadY
) -> DaskPartitions:
    columns = {"y": y, "sample_weight": sample_weight, "groups": groups}
    lazy = {"X": _features(X)} | {n: _whole_rows(c, n) for n, c in columns.items() if is_dask(c)}
    has_local = any(not (c is None or c is UNLABELLED or is_dask(c)) for c in columns.values())
    tasks = order.in_one_order(lazy, has_local)
    measured = {name: _measure(lazy[name], tasks[name], name == "X") for name in lazy}
    features, sizes, _, probes = measured["X"]
    aligned = [_aligned(measured.get(n, c), n, measured["X"], read_y) for n, c in columns.items()]
    starts = [0, *accumulate(sizes)]
    filled = [i for i, size in enumerate(sizes) if size]
    checked = _opaque(partial(check_row_info, read_y=read_y))
    info = [_task(checked, sizes[i], *(a[i] for a in aligned), starts[i]) for i in filled]
    return DaskPartitions(
        features=[features[i] for i in filled],
        info=info,
        sizes=[sizes[i] for i in filled],
        grouped=groups is not None,
        n_columns=(X if isinstance(X, da.Array) else X._meta).shape[1],
        sparse=is_sparse(X._meta),
        seen_rows=[probes[i] for i in filled if probes],
    )


def map_partitions(
    function: Callable[[Any], np.ndarray], X: Any, empty: np.ndarray, check: Callable[[Any], Any]
) -> da.Array:
    """function(partition) for each of X's, as one lazy array. `empty` is the result for no rows.

    `check` is shown an array's width at once, so that a wrong one is refused without computing.
    """
    X, shared = _features(X), _opaque(function)
    if order.reordering_steps(X):
        warnings.warn(
            "X comes from a Dask join, shuffle or sort, so the predictions may not be in the order "
            "that its rows have when it is computed again. First persist() the whole table.",
            stacklevel=4,
        )
    partitions = X.to_delayed()
    if isinstance(X, da.Array):
        check(np.empty((0, X.shape[1])))
        partitions, sizes = partitions.ravel(), X.chunks[0]
    else:
        sizes = [np.nan] * len(partitions)
    results = [
        da.from_delayed(_task(shared, partition), (size, *empty.shape[1:]), meta=empty)
        for partition, size in zip(partitions, sizes, strict=True)
    ]
    return da.concatenate(results)

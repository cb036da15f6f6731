"""Dask collections as `Partitions`: each worker runs a fit's own stages on the rows it holds.

Tasks are pure, and are merged in a fixed tree. So a lost worker's tasks are simply run again,
with the same result. Every pass reads the caller's graph afresh, unless it has a join or shuffle.

X, y and every pass must get the same rows in the same order. But Dask optimises X and y apart, so
each gets partitions, joins and shuffles of its own; and a shuffle leaves rows in the order in which
they happened to arrive.

A default fit reads X once or twice for the sample, and up to four more times to count levels and
crosses. On large data it then reads X to store it. A published method reads it once if the sample
holds every row, and else at least four times. Unknown partition sizes, repeated rows and a very
rare class each add a pass or two.
"""

import operator
import re
import sys
import time
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
from dask.array import Array

from fastelm._base.errors import warn
from fastelm._base.labels import as_column, check_length
from fastelm._base.pool import OutOfTime, Pool, open_pool
from fastelm._data.arrays import check_shape, is_sparse
from fastelm._data.row_identity import row_hashes
from fastelm._data.tables import as_features, is_dask
from .partitions import (
    UNLABELLED,
    Held,
    Merge,
    Partitions,
    PerRow,
    ReadY,
    Result,
    RowInfo,
    Summarise,
    check_row_info,
    is_pandas,
    misaligned,
    read_classes,
)

_PERSIST = (
    "Call persist() on the whole table first, and then take X and y from the result; or write it "
    "to Parquet and read that."
)
# An array that was made from a table, or a persisted table, has only its tasks' names to go by.
_REORDERING_TASK = re.compile(
    r"shuffle-(partition|transfer)|hash-join-transfer|split-\w*shuffle|inter-broadcastjoin"
    r"|blockwisemerge.*-values"
)
_PERSISTED_JOIN = re.compile(r"blockwisemerge|hashjoin|broadcastjoin")
_PROBED_ROWS = 32
_MERGED_AT_ONCE = 32


def _opaque(value: Any) -> Any:
    """Put a value in the graph once, and keep Dask from searching or hashing it."""
    return dask.delayed(value, traverse=False, pure=False)


def _task(function: Any, *arguments: Any, name: str = "step") -> Any:
    """The scheduler expects tasks of one name to take equally long."""
    key = f"fastelm-{name}-{uuid4().hex}"
    return dask.delayed(operator.call, pure=False)(function, *arguments, dask_key_name=key)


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
        check_same("y", self.seen_labels, [probe for _, probe in results])
        return [result for result, _ in results]

    def reduce(self, summarise: Summarise[Result], merge: Merge[Result], pool: Pool) -> Result:
        leaf, join = _opaque(partial(_summarise, summarise)), _opaque(partial(_join, merge))
        level = [_task(leaf, *pair) for pair in zip(self.features, self.info, strict=True)]
        while len(level) > 1:
            pairs = zip(level[::2], level[1::2], strict=False)
            level = [_task(join, *pair) for pair in pairs] + level[len(level) // 2 * 2 :]
        result, of_rows, of_labels = level[0].compute()
        check_same("X", self.seen_rows, of_rows)
        check_same("y", self.seen_labels, of_labels)
        return result

    @property
    def is_remote(self) -> bool:
        return _client() is not None

    @contextmanager
    def hold(self, make: Summarise[Any], pool: Pool) -> Iterator[Held]:
        leaf, client = _opaque(partial(_make_held, make)), _client()
        each = zip(self.features, self.info, self.seen_rows, self.seen_labels, strict=True)
        held = _DaskHeld(list(dask.persist(*(_task(leaf, *own) for own in each))), client)
        try:
            if client:
                _wait(held.made, pool.deadline)  # so that they have their homes
            yield held
        finally:  # or a traceback would keep the workers' memory
            if client:
                client.cancel(held.made)
            held.made.clear()


def _wait(tasks: list[Any], deadline: float) -> None:
    seconds = None if deadline == np.inf else max(0, deadline - time.perf_counter())
    try:
        sys.modules["distributed"].wait(tasks, seconds)
    except TimeoutError:
        raise OutOfTime from None


def _client() -> Any:
    """The cluster's client, if Dask is set to compute on one."""
    return getattr(dask.base.get_scheduler(), "__self__", None)


@dataclass
class _DaskHeld(Held):
    made: list[Any]  # persisted, and so made again by the scheduler if their worker dies
    client: Any

    def reduce(
        self,
        summarise: Callable[[Any, Pool], Result],
        merge: Callable[[list[Result]], Result],
        uses: Sequence[Callable[[Result], Any]],
        pool: Pool,
    ) -> list[Any]:
        # Left to itself, the scheduler would carry the rows about, and give one worker every use.
        client, leaf = self.client, _opaque(partial(_summarise_held, summarise))
        homes = client.who_has(client.futures_of(self.made)) if client else {}
        level = [_task_near(homes.get(own.key), leaf, own, name="pass") for own in self.made]
        while len(level) > _MERGED_AT_ONCE:
            starts = range(0, len(level), _MERGED_AT_ONCE)
            level = [_task(merge, level[first : first + _MERGED_AT_ONCE]) for first in starts]
        threads = client.nthreads().items() if client else ()
        places = [[own] for own, count in threads for _ in range(count)] or [[]] * pool.threads
        count, tasks = min(len(places), len(uses)), []
        for first in range(count):
            use = _opaque(partial(_use_whole, merge, uses[first::count]))
            tasks.append(_task_near(places[first], use, level, name="use"))
        # Without a cluster the rows are in this process, and other processes would get copies.
        results = dask.compute(*tasks, scheduler=client or "threads", optimize_graph=False)
        return [results[at % count][at // count] for at in range(len(uses))]


def _task_near(workers: Sequence[str] | None, *call: Any, name: str) -> Any:
    """Others may still run it, as they must if these have died."""
    with dask.annotate(**dict(workers=list(workers), allow_other_workers=True) if workers else {}):
        return _task(*call, name=name)


def _use_whole(
    merge: Callable[[list[Result]], Result],
    uses: Sequence[Callable[[Result], Any]],
    parts: list[Result],
) -> list[Any]:
    whole = merge(parts)
    return [use(whole) for use in uses]


def _make_held(make: Summarise[Any], partition: Any, info: RowInfo, *seen: int) -> Any:
    """It checks its own probes, since it may be run again at any time."""
    made, *probes = _summarise(make, partition, info)
    for name, first, own in zip("Xy", seen, probes, strict=True):
        check_same(name, [first], own)
    return made


def _summarise_held(summarise: Callable[[Any, Pool], Result], made: Any) -> Result:
    with open_pool(1) as pool:
        return summarise(made, pool)


# A summary, with the probes of its partitions' rows and labels.
_Probed = tuple[Result, list[int], list[int]]


def _survey(function: Callable[[RowInfo], Result], info: RowInfo) -> tuple[Result, int]:
    return function(info), probe_labels(info)


def _summarise(summarise: Summarise[Result], partition: Any, info: RowInfo) -> _Probed[Result]:
    features = as_features(partition)
    try:
        check_length("y", len(info.y), features.n_rows)
        features.check()
    except ValueError as error:
        raise ValueError(f"In the partition from row {info.start:,}: {error}") from None
    with open_pool(1) as pool:  # Dask's own threads are the parallelism
        result = summarise(features, info, pool)
    return result, [probe_rows(features)], [probe_labels(info)]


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
    return _Measured(tasks, sizes, whole_index(indexes, sizes), rows)


def _measure_one(partition: Any, is_features: bool) -> tuple[int, Any, int]:
    rows = probe_rows(partition) if is_features else 0
    return partition.shape[0], probe_index(partition), rows


def _aligned(values: Any, name: str, X: _Measured, read_y: ReadY) -> list[Any]:
    """Cut one value a row at the boundaries of X's partitions. Rows pair up by position."""
    sizes, starts = X.sizes, [0, *accumulate(X.sizes)]
    if values is UNLABELLED or (values is None and name != "y"):
        return [values] * len(sizes)
    read: ReadY = read_y if name == "y" else lambda own, n_rows, _: as_column(own, name, n_rows)
    if not isinstance(values, _Measured):
        check_indexes(name, probe_index(values), X.labels)
        return list(map(_opaque, np.split(read(values, starts[-1], 0), starts[1:-1])))
    partitions, own_sizes = values.tasks, values.sizes
    check_length(name, sum(own_sizes), starts[-1])
    check_indexes(name, values.labels, X.labels)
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


def _side_by_side(
    X: Any, columns: Mapping[str, Any], read_y: ReadY
) -> tuple[_Measured, list[list[Any]]]:
    """X's partitions, and each of these inputs cut into the same rows."""
    lazy = {"X": _features(X)} | {n: _whole_rows(c, n) for n, c in columns.items() if is_dask(c)}
    has_local = any(not (c is None or c is UNLABELLED or is_dask(c)) for c in columns.values())
    tasks = in_one_order(lazy, has_local)
    measured = {name: _measure(lazy[name], tasks[name], name == "X") for name in lazy}
    aligned = [_aligned(measured.get(n, c), n, measured["X"], read_y) for n, c in columns.items()]
    return measured["X"], aligned


def dask_partitions(X: Any, given: PerRow, read_y: ReadY) -> DaskPartitions:
    (features, sizes, _, probes), aligned = _side_by_side(X, given._asdict(), read_y)
    starts = [0, *accumulate(sizes)]
    filled = [i for i, size in enumerate(sizes) if size]
    checked = _opaque(partial(check_row_info, read_y=read_y))
    info = [_task(checked, sizes[i], starts[i], *(a[i] for a in aligned)) for i in filled]
    return DaskPartitions(
        features=[features[i] for i in filled],
        info=info,
        sizes=[sizes[i] for i in filled],
        grouped=given.groups is not None,
        n_columns=(X if isinstance(X, da.Array) else X._meta).shape[1],
        sparse=is_sparse(X._meta),
        seen_rows=[probes[i] for i in filled if probes],
    )


def map_partitions(
    function: Callable[..., np.ndarray],
    X: Any,
    empty: np.ndarray,
    check: Callable[[Any], Any],
    **per_row: Any,
) -> da.Array:
    """function(partition) for each of X's, as one lazy array. `empty` is the result for no rows.

    `check` is shown an array's width at once, so that a wrong one is refused without computing.
    `function` also gets the partition's part of each of `per_row`.
    """
    X, shared = _features(X), _opaque(function)
    if reordering_steps(X):
        warn(
            "X comes from a Dask join, shuffle or sort, so the predictions may not be in the order "
            "that its rows have when it is computed again. First persist() the whole table."
        )
    partitions = X.to_delayed()
    if isinstance(X, da.Array):
        check(np.empty((0, X.shape[1])))
        partitions, sizes = partitions.ravel(), X.chunks[0]
    else:
        sizes = [np.nan] * len(partitions)
    aligned: list[list[Any]] = []
    if per_row:
        (partitions, sizes, *_), aligned = _side_by_side(X, per_row, read_classes)
    results = [
        da.from_delayed(_task(shared, *given), (size, *empty.shape[1:]), meta=empty)
        for size, *given in zip(sizes, partitions, *aligned, strict=True)
    ]
    return da.concatenate(results)


def reordering_steps(collection: Any) -> frozenset[str]:
    """The names of the steps after which rows have no set order. Tables may share them."""
    if isinstance(collection, Array):
        has_any = any(map(_REORDERING_TASK.search, _task_names(collection)))
        return frozenset([collection.name] * has_any)  # it was optimised alone, so shares none
    return frozenset(step._name for step in _lowered(collection) if _reorders(step))


def _lowered(table: Any) -> Iterator[Any]:
    return table.expr.lower_completely().walk()


def _reorders(step: Any) -> bool:
    """Looking rows up in a table of one partition keeps their order. No other join does."""
    if _is_join(step):
        is_lookup = step.how in ("left", "inner", "leftsemi") or step.left.npartitions == 1
        return not (is_lookup and step.right.npartitions == 1 and not _varies(step))
    return _varies(step)


def _varies(step: Any) -> bool:
    """Whether it sends rows between partitions, where they arrive in any order."""
    kinds = _steps()
    is_exchange = _is_join(step) or isinstance(step, kinds._shuffle.ShuffleBase)
    return is_exchange and not isinstance(step, kinds._expr.Blockwise)


def _is_join(step: Any) -> bool:
    """But for `merge_asof`, which has no `how`, and keeps its sorted order."""
    return isinstance(step, _steps().Merge) and hasattr(step, "how")


def _is_partitionwise(collection: Any) -> bool:
    """Whether each partition is made from one that was read, so that optimising keeps the order."""
    if isinstance(collection, Array):
        return True
    plain = _steps()._expr.Blockwise | _steps().io.IO
    return all(isinstance(step, plain) for step in collection.expr.walk())


def _steps() -> Any:
    """Dask's classes of steps. They came with the caller's table, and arrays don't need them."""
    return sys.modules["dask.dataframe.dask_expr"]


def _task_names(collection: Any) -> set[str]:
    return {key if isinstance(key, str) else str(key[0]) for key in collection.__dask_graph__()}


def _warn_if_persisted_apart(lazy: Mapping[str, Any], has_local: bool) -> None:
    """A join that was persisted leaves only its name, and resets the index that would tell."""
    names = [_task_names(collection) for collection in lazy.values()]
    joins = [frozenset(filter(_PERSISTED_JOIN.search, own)) for own in names]
    if len({own for own in joins if own}) > 1 or (has_local and joins[0] and joins[0] == names[0]):
        warn(
            "X was joined and persisted apart from y, so their rows may be in different orders, "
            f"and the model wrong. {_PERSIST}"
        )


def in_one_order(lazy: Mapping[str, Any], has_local: bool) -> dict[str, list[Any]]:
    """Each collection's partitions as tasks. If `has_local`, some other input is in memory."""
    steps = {name: reordering_steps(collection) for name, collection in lazy.items()}
    unordered = [name for name in lazy if steps[name] and not _is_sorted_by_index(lazy[name])]
    if not any(steps.values()):
        _warn_if_persisted_apart(lazy, has_local)
    if unordered and (has_local or len(set(steps.values())) > 1):
        raise ValueError(
            f"{unordered[0]} comes from a Dask join, shuffle or sort, whose rows may come in "
            f"another order each time, so they can't be paired with the other inputs. {_PERSIST}"
        )
    varies = any(
        isinstance(lazy[name], Array) or any(map(_varies, _lowered(lazy[name])))
        for name in unordered
    )
    if not varies and (len(lazy) == 1 or all(map(_is_partitionwise, lazy.values()))):
        return {name: _tasks(collection, optimise=True) for name, collection in lazy.items()}
    # Left unoptimised, columns of one table are cut from the same partitions, whatever made them.
    # The small ones are kept, since they are read often. So is X, if it would come out otherwise.
    tasks = {name: _tasks(collection, optimise=False) for name, collection in lazy.items()}
    names = [name for name in lazy if varies or name != "X"]
    copies = [task if name == "X" else task.copy() for name in names for task in tasks[name]]
    kept = iter(dask.persist(*copies, optimize_graph=False))
    return tasks | {name: [next(kept) for _ in tasks[name]] for name in names}


def _tasks(collection: Any, optimise: bool) -> list[Any]:
    tasks = collection.to_delayed(optimize_graph=optimise)
    return list(tasks.ravel()) if isinstance(tasks, np.ndarray) else tasks


def _is_sorted_by_index(collection: Any) -> bool:
    """As after `set_index` on a column of distinct values, which leaves only one order."""
    if not getattr(collection, "known_divisions", False):
        return False
    indexes = [task.index for task in collection.to_delayed()]
    return all(dask.compute(*(own.is_monotonic_increasing & own.is_unique for own in indexes)))


def probe_rows(partition: Any) -> int:
    """A checksum of a few rows, which changes if the partition's order does."""
    features = as_features(partition)
    if features.n_rows == 0:
        return 0
    raw = features.take(np.arange(0, features.n_rows, 1 + features.n_rows // _PROBED_ROWS))
    return zlib.crc32(row_hashes(as_features(raw)).tobytes())


def probe_labels(info: RowInfo) -> int:
    """A checksum of where the label changes from one row to the next, or of the targets."""
    if info.y.ndim == 2:
        return zlib.crc32(np.ascontiguousarray(info.y).data)
    return zlib.crc32(np.packbits(info.y[1:] != info.y[:-1]).tobytes())


def probe_index(partition: Any) -> tuple[int, int] | None:
    """The sum of the hashes of a pandas index; and of each times its place, which shows order."""
    if not is_pandas(partition):
        return None
    from pandas.util import hash_pandas_object

    hashes = hash_pandas_object(partition.index, categorize=False).to_numpy()
    return int(hashes.sum()), int(hashes @ np.arange(len(hashes), dtype=np.uint64))


def whole_index(probes: Sequence[Any], sizes: Sequence[int]) -> tuple[int, int] | None:
    """What `probe_index` would give for these partitions as one."""
    if None in probes:
        return None
    starts = accumulate(sizes, initial=0)
    placed = (own + total * start for (total, own), start in zip(probes, starts, strict=False))
    return sum(total for total, _ in probes) % 2**64, sum(placed) % 2**64


def check_indexes(name: str, own: Any, of_features: Any) -> None:
    """As `check_pairing`, from each one's `whole_index`."""
    if own and of_features and own[0] == of_features[0] and own != of_features:
        by_position = f"To pair rows by position, pass {name} as an array."
        raise misaligned("X", name, f"{_PERSIST} {by_position}")


def check_same(name: str, seen: list[Any], probes: list[Any]) -> None:
    """`seen` takes the first pass's probes, to which every later pass must be equal."""
    seen[:] = seen or probes
    if seen != probes:
        problem = f"Dask gave other rows of {name}, or another order, when it read them again."
        raise ValueError(f"{problem} {_PERSIST}")

"""Make sure that Dask gives X, y and every pass the same rows in the same order.

Dask optimises X and y apart, so each gets partitions, joins and shuffles of its own. And a shuffle
leaves rows in the order in which they happened to arrive.
"""

import re
import sys
import warnings
import zlib
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any

import dask
import numpy as np
from dask.array import Array

from .hashing import row_hashes
from .inputs import as_features
from .pairing import is_pandas, misaligned
from .partitions import RowInfo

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
        warnings.warn(
            "X was joined and persisted apart from y, so their rows may be in different orders, "
            f"and the model wrong. {_PERSIST}",
            stacklevel=7,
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

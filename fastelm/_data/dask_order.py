"""Make sure that Dask gives X, y and every pass the same rows in the same order.

Dask optimises X and y apart, so each gets a join or shuffle of its own. And a shuffle leaves rows
in the order in which they happened to arrive.
"""

import re
import warnings
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import dask
import numpy as np

from .hashing import row_hashes
from .inputs import as_features
from .partitions import RowInfo

_PERSIST = (
    "Call persist() on the whole table first, and then take X and y from the result; or write it "
    "to Parquet and read that."
)
# Dask's names for the tasks that move rows between partitions. A persisted result has none.
_MOVING = re.compile(
    r"shuffle-(partition|transfer)|hash-join-transfer|split-\w*shuffle|inter-broadcastjoin"
)
# Those of the tasks that they feed. A shuffle on disk names its earlier ones at random.
_MOVED = re.compile(r"(?!shuffle-partition).*(shuffle|join)")
_PERSISTED_JOIN = re.compile(r"blockwisemerge|hashjoin|broadcastjoin")
_PROBED_ROWS = 32


def reordering_steps(collection: Any) -> frozenset[str]:
    """The names of its joins and shuffles, which are equal in collections that share them."""
    names = _task_names(collection)
    return frozenset(filter(_MOVED.match, names) if any(map(_MOVING.search, names)) else ())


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
    moved = [name for name in lazy if steps[name]]
    if not moved:
        _warn_if_persisted_apart(lazy, has_local)
    if all(_is_sorted_by_index(lazy[name]) for name in moved):
        return {name: _tasks(collection, optimise=True) for name, collection in lazy.items()}
    if has_local or len(set(steps.values())) > 1:
        raise ValueError(
            f"{moved[0]} comes from a Dask join, shuffle or sort, whose rows may come in another "
            f"order each time, so they can't be paired with the other inputs. {_PERSIST}"
        )
    # Left unoptimised, they share those steps, which then run once and are kept.
    tasks = {name: _tasks(collection, optimise=False) for name, collection in lazy.items()}
    kept = iter(dask.persist(*(t for own in tasks.values() for t in own), optimize_graph=False))
    return {name: [next(kept) for _ in own] for name, own in tasks.items()}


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
    """Checksums of a pandas index: of its values alone, and of their order too."""
    if not hasattr(partition, "iloc"):
        return None
    from pandas.util import hash_pandas_object

    hashes = hash_pandas_object(partition.index, categorize=False).to_numpy()
    return int(hashes.sum()), zlib.crc32(hashes.tobytes())


def check_indexes(name: str, own: Sequence[Any], of_features: Sequence[Any]) -> None:
    """Collections that were persisted apart hide their shuffles, but may keep their index."""
    for first, second in zip(own, of_features, strict=False):
        if first and second and first[0] == second[0] and first != second:
            raise ValueError(f"X and {name} have the same index in different orders. {_PERSIST}")


def check_same(name: str, seen: list[Any], probes: list[Any]) -> None:
    """`seen` takes the first pass's probes, to which every later pass must be equal."""
    seen[:] = seen or probes
    if seen != probes:
        problem = f"Dask gave other rows of {name}, or another order, when it read them again."
        raise ValueError(f"{problem} {_PERSIST}")

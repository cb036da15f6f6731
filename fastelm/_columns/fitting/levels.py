"""Find the levels of categorical columns and tally them, in bounded memory.

One pass serves a column whose levels fit its quota. A column with more, such as an ID, takes two
further passes: one counts its rows in hashed buckets, and one tallies the levels of the fullest
buckets. Which levels are kept thus depends on neither labels nor partitions. Keeping the sample's
levels instead would leak: the sample holds all of a rare class, so being known would be a label.
"""

import zlib
from collections.abc import Callable, Mapping
from functools import partial
from itertools import compress
from typing import Any, NamedTuple, Self

import numpy as np

from fastelm._data.columns import Column, are_numbers
from fastelm._data.features import Raw
from fastelm._data.spelling import Level, level_texts
from fastelm._data.tables import Table
from fastelm._rows.sample import class_quotas
from .passes import TABLE_BLOCK_ROWS, Passes
from .supervision import Supervision, TallyShape
from .tallies import MOST_COUNTS, Tally

MOST_LEVELS = 1 << 17  # of a whole table; they take about 5 MB of a model file
_LEAST_QUOTA = 256  # so that a table of very many columns still has every flag
_QUOTA_GROWTH = 16  # a column asks for this many levels for each that the sample shows
_BUCKETS_A_LEVEL = 8  # of the quota, so that few common levels share a bucket
_NO_LIMIT = np.iinfo(np.int64).max


class TrainingLevels(NamedTuple):
    """The levels are in an order that no library's category order can change."""

    levels: list[Level]
    tally: Tally
    weight: np.ndarray  # each level's sample weight
    n_rows: np.ndarray  # as `Supervision` counts them
    of_numbers: bool
    complete: bool  # whether every level of the tallied rows is here


def count_levels(column: Column) -> int:
    codes, values = column.levels
    return len(set(level_texts(values))) + bool((codes < 0).any())


def level_quotas(n_sampled: Mapping[str, int], labels: Supervision) -> dict[str, int]:
    """How many levels each column may keep, given how many the sample shows."""
    if not n_sampled:
        return {}
    seen = np.array(list(n_sampled.values()))
    budget = min(MOST_LEVELS, MOST_COUNTS // labels.shape.size)
    quotas = np.maximum(class_quotas(_QUOTA_GROWTH * seen, budget), _LEAST_QUOTA)
    if not labels.n_scores:  # such a tally is small, and the published methods keep every level
        quotas = np.maximum(quotas, seen)
    return dict(zip(n_sampled, quotas.tolist(), strict=True))


def tally_levels(
    quotas: Mapping[str, int], labels: Supervision, passes: Passes
) -> dict[str, TrainingLevels]:
    """Tally each named column. `labels`, the sample's, gives the numbers of folds and classes."""

    def count(makers: dict[str, Callable[[], Any]]) -> dict[str, Any]:
        return passes.count(partial(_Columns.made, makers), TABLE_BLOCK_ROWS).each if makers else {}

    new = partial(_LevelCounter, labels.shape)
    counters = count({name: partial(new, quota) for name, quota in quotas.items()})
    over = {name: quota for name, quota in quotas.items() if counters[name].gave_up}
    buckets = count({name: partial(_BucketCounter, quota) for name, quota in over.items()})
    counters |= count({name: partial(new, over[name], buckets.pop(name).ranks()) for name in over})
    return {name: counters.pop(name).finish() for name in quotas}


class _Columns:
    """A counter for each of some columns. No other column is read."""

    def __init__(self, each: dict[str, Any]) -> None:
        self.each = each

    @classmethod
    def made(cls, makers: Mapping[str, Callable[[], Any]]) -> Self:
        return cls({name: make() for name, make in makers.items()})

    def add(self, raw: Raw | Table, labels: Supervision) -> None:
        table = raw if isinstance(raw, Table) else Table(raw)
        for name, counter in self.each.items():
            counter.add(table.column(name), labels)

    def merge(self, other: "_Columns") -> "_Columns":
        return _Columns({name: own.merge(other.each[name]) for name, own in self.each.items()})


class _Block(NamedTuple):
    """A block of one column, as its rows of positive weight show it."""

    levels: list[Level]  # a level is repeated if two values share its name
    n_rows: np.ndarray  # of each level
    positions: np.ndarray  # of each row's level; anything where the weight is 0
    of_numbers: bool

    @classmethod
    def of(cls, column: Column, labels: Supervision) -> Self:
        codes, values = column.levels
        codes = np.add(codes, 1, dtype=np.intp)
        n_rows = np.bincount(codes, labels.weight > 0, len(values) + 1)
        present = n_rows > 0
        values = list(compress(values, present[1:].tolist()))
        levels: list[Level] = [*[None] * int(present[0]), *level_texts(values)]
        return cls(levels, n_rows[present], (present.cumsum() - 1)[codes], are_numbers(values))


def _hashes(levels: list[Level]) -> np.ndarray:
    """The same in every process, which Python's own hash is not."""
    each = [zlib.crc32((level or "").encode("utf-8", "surrogatepass")) for level in levels]
    mixed = np.array(each, np.uint64) * np.uint64(0x9E3779B97F4A7C15)  # a CRC alone is linear
    return (mixed >> np.uint64(32)).astype(np.int64)


class _BucketCounter:
    def __init__(self, quota: int) -> None:
        self.quota, self.n_rows = quota, np.zeros(quota * _BUCKETS_A_LEVEL)

    def add(self, column: Column, labels: Supervision) -> None:
        block = _Block.of(column, labels)
        np.add.at(self.n_rows, _hashes(block.levels) % len(self.n_rows), block.n_rows)

    def merge(self, other: "_BucketCounter") -> "_BucketCounter":
        merged = _BucketCounter(self.quota)
        merged.n_rows = self.n_rows + other.n_rows
        return merged

    def ranks(self) -> np.ndarray:
        """Each bucket's place, from 0 for the fullest."""
        return np.argsort(np.argsort(-self.n_rows, kind="stable")).astype(np.int32)


class _LevelCounter:
    """Tallies up to `quota` levels. Past that it gives up, unless it has the buckets' `ranks`.

    Then it keeps the levels whose keys, rank and then hash, are below `limit`. The limit only ever
    falls, so a level that is kept at the end has been counted from the start.
    """

    def __init__(self, shape: TallyShape, quota: int, ranks: np.ndarray | None = None) -> None:
        self.shape, self.quota, self.ranks = shape, quota, ranks
        self.room = quota if ranks is None else quota + quota // 8  # so that cuts are seldom
        self.limit, self.gave_up, self.of_numbers = _NO_LIMIT, False, True
        self.slots: dict[Level, int] = {}  # from 1: slot 0 gathers the levels that aren't kept
        self.counts: np.ndarray = shape.zeros(1)
        self.weight: np.ndarray = np.zeros((1, 2))  # and the rows
        self.keys: np.ndarray = np.zeros(1, np.int64)

    def add(self, column: Column, labels: Supervision) -> None:
        if self.gave_up:
            return
        block = _Block.of(column, labels)
        self.of_numbers &= block.of_numbers
        slots = np.append(self._admit(block.levels), 0)[block.positions]
        labels.add_to(self.counts, slots)
        for sums, values in zip(self.weight.T, (labels.weight, labels.n_rows), strict=True):
            np.add.at(sums, slots, values)

    def merge(self, other: "_LevelCounter") -> "_LevelCounter":
        """Neither part is changed: Dask may use it again."""
        merged = _LevelCounter(self.shape, self.quota, self.ranks)
        merged.limit, merged.gave_up = min(self.limit, other.limit), self.gave_up or other.gave_up
        merged.of_numbers = self.of_numbers and other.of_numbers
        for part in () if merged.gave_up else (self, other):
            slots = np.append(0, merged._admit(list(part.slots)))
            np.add.at(merged.counts, slots, part.counts[: len(slots)])
            np.add.at(merged.weight, slots, part.weight[: len(slots)])
        return merged

    def finish(self) -> TrainingLevels:
        complete = self.ranks is None
        if not complete:
            self._lower_limit(np.empty(0, np.int64), self.quota)
        levels: list[Level] = [*sorted(level for level in self.slots if level is not None)]
        levels += [None] * (None in self.slots)
        slots = np.array([self.slots[level] for level in levels], np.intp)
        tally = Tally(self.counts[slots], self.counts.sum(axis=0), self.shape.n_targets)
        weight, n_rows = self.weight[slots].T
        return TrainingLevels(levels, tally, weight, n_rows, self.of_numbers, complete)

    def _admit(self, levels: list[Level]) -> np.ndarray:
        """Each level's slot, after making room for those that are new and to be kept."""
        new = [level for level in dict.fromkeys(levels) if level not in self.slots]
        keys = np.zeros(len(new), np.int64)
        if self.ranks is not None:
            hashes = _hashes(new)
            keys = self.ranks[hashes % len(self.ranks)].astype(np.int64) << 32 | hashes
            self._lower_limit(keys, self.room)
            new, keys = list(compress(new, (keys < self.limit).tolist())), keys[keys < self.limit]
        elif len(self.slots) + len(new) > self.quota:
            self.gave_up = True
            self._keep(np.zeros(len(self.slots), bool))
            return np.zeros(len(levels), np.intp)
        start, stop = len(self.slots) + 1, len(self.slots) + 1 + len(new)
        if stop > len(self.weight):
            self._resize(min(max(stop, 2 * start), self.room + 1))
        self.slots.update(zip(new, range(start, stop), strict=True))
        self.keys[start:stop] = keys
        return np.array([self.slots.get(level, 0) for level in levels], np.intp)

    def _lower_limit(self, new_keys: np.ndarray, room: int) -> None:
        held = self.keys[1 : len(self.slots) + 1]
        keys = np.concatenate([held, new_keys[new_keys < self.limit]])
        if len(keys) > room:
            self.limit = int(np.partition(keys, self.quota)[self.quota])
            self._keep(held < self.limit)

    def _keep(self, kept: np.ndarray) -> None:
        """Move the other levels' counts to slot 0, which keeps the totals right."""
        self.counts[0] += self.counts[1 + np.flatnonzero(~kept)].sum(axis=0)
        slots = np.append(0, 1 + np.flatnonzero(kept))
        self.counts, self.weight = self.counts[slots], self.weight[slots]
        self.keys = self.keys[slots]
        levels = compress(self.slots, kept.tolist())
        self.slots = dict(zip(levels, range(1, len(slots)), strict=True))

    def _resize(self, n_slots: int) -> None:
        self.counts, self.weight, self.keys = (
            np.concatenate([held, np.zeros((n_slots - len(held), *held.shape[1:]), held.dtype)])
            for held in (self.counts, self.weight, self.keys)
        )

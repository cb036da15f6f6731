"""Target encoding: score each level by the labels of its rows, tallied in bounded memory.

A tally is kept for each cross fold, so a training row can be scored from the other folds alone.
Tallies add up over blocks and partitions, so they cover all the rows, and not only the sample.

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

from fastelm._base.forking import cached_property
from fastelm._base.pool import Pool
from fastelm._data.arrays import Features, Raw
from fastelm._data.columns import Levels, are_numbers
from fastelm._data.spelling import Level, level_texts
from fastelm._rows.cross_folds import NO_SOURCES, Sources
from fastelm._rows.partitions import Partitions, RowInfo
from fastelm._rows.sample import Sample, class_quotas
from .scaling import row_counts

MAX_CODES = 16  # bounds the number of scores: more classes or targets share them
# A level or cell with fewer rows is never stored, since its score would give away one row's label.
FEWEST_STORED_ROWS = 2
# Up to this count a level is just "rare", like an unseen one. Telling a count of 1 from 0 would
# only tell the training rows from new ones.
RARE_COUNT = 4.0
_PRIOR_COUNT = 10.0  # observations at the overall class shares or means, added to every level

_MOST_COUNTS = 1 << 22  # 32 MB: of all of a table's levels, and again of all of its crosses
_MOST_LEVELS = 1 << 17  # of a whole table; they take about 5 MB of a model file
_LEAST_QUOTA = 256  # so that a table of very many columns still has every flag
_QUOTA_GROWTH = 16  # a column asks for this many levels for each that the sample shows
_BUCKETS_A_LEVEL = 8  # of the quota, so that few common levels share a bucket
_NO_LIMIT = np.iinfo(np.int64).max

# Makes an empty counter, which has `add(rows, labels)` and `merge(other)`. A row of weight 0 must
# leave no trace in it, and a merge must change neither part: Dask may use it again.
NewCounter = Callable[[], Any]


class TallyShape(NamedTuple):
    """A level has, for each cross fold, a count of each class and then a sum of each target."""

    n_folds: int
    n_codes: int
    n_targets: int

    @property
    def size(self) -> int:
        return self.n_folds * (self.n_codes + self.n_targets)

    def zeros(self, n_levels: int) -> np.ndarray:
        return np.zeros((n_levels, self.n_folds, self.n_codes + self.n_targets))


class Supervision(NamedTuple):
    """Some rows' labels, as the encodings that use labels see them."""

    codes: np.ndarray  # each row's class, from 0, modulo `n_codes`
    n_codes: int  # 1 if the classes aren't to be used, so that every row looks alike
    weight: np.ndarray
    counts: np.ndarray  # how many observations each row stands for
    folds: np.ndarray  # the cross folds; all 0 if the labels aren't to be used
    targets: np.ndarray  # (rows, targets), standardised. If there are any, they replace the classes
    sources: Sources = NO_SOURCES
    clock: str | None = None  # as the sample has it

    @property
    def n_rows(self) -> np.ndarray:
        """How many people or events each row is: a whole weight, or else 1."""
        return row_counts(self.weight) * (self.weight > 0)

    @property
    def n_scores(self) -> int:
        """The columns of `outcomes`: 0 if the labels aren't to be used."""
        return self.targets.shape[1] or len(scored_codes(self.n_codes))

    @property
    def shape(self) -> TallyShape:
        return TallyShape(self.sources.sets.shape[1], self.n_codes, self.targets.shape[1])

    def outcomes(self) -> np.ndarray:
        """What scores are to predict, as (rows, scores): the targets, or flags of the classes."""
        if self.targets.shape[1]:
            return self.targets
        return self.codes[:, None] == np.array(scored_codes(self.n_codes))

    def add_to(self, tallies: np.ndarray, levels: np.ndarray) -> None:
        """`tallies` has the `TallyShape`, and `levels` is each row's position in it."""
        _, n_folds, n_columns = tallies.shape
        first, flat = (levels * n_folds + self.folds) * n_columns, tallies.reshape(-1)
        np.add.at(flat, first + self.codes, self.counts)
        for column, target in enumerate(self.targets.T, self.n_codes):
            np.add.at(flat, first + column, self.counts * target)


def scored_codes(n_codes: int) -> range:
    """Of two classes, the evidence for one says it all."""
    return range(n_codes) if n_codes > 2 else range(1, n_codes)


def supervise(sample: Sample, used: bool) -> Supervision:
    classes, weight = np.unique(sample.codes, return_inverse=True)[1], sample.weight
    targets = sample.targets
    targets = fewer_targets(targets if used else targets[:, :0])
    uses_classes = used and not targets.shape[1]
    n_codes = min(int(classes.max(initial=0)) + 1, MAX_CODES) if uses_classes else 1
    known = classes % n_codes, n_codes, weight, _counts(classes, weight)
    if n_codes > 1 or targets.shape[1]:
        return Supervision(*known, sample.cross_folds, targets, sample.sources, sample.clock)
    return Supervision(*known, np.zeros(len(classes), np.int8), targets, clock=sample.clock)


def fewer_targets(targets: np.ndarray) -> np.ndarray:
    """At most `MAX_CODES` columns: further targets are added to those."""
    if targets.shape[1] <= MAX_CODES:
        return targets
    shared = (targets[:, first::MAX_CODES] for first in range(MAX_CODES))
    return np.column_stack([own.sum(axis=1) / own.shape[1] ** 0.5 for own in shared])


def are_whole(weight: np.ndarray) -> bool:
    return bool((weight == np.floor(weight)).all() and weight.max(initial=0) < 2**53)


def _counts(classes: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Whole weights are repeated rows; others have no unit, and get mean 1 in each class."""
    if are_whole(weight):
        return weight
    return weight / np.bincount(classes, weight / np.bincount(classes)[classes])[classes]


class LabelledRows:
    """The sample with its labels, and passes over all the rows, if `everything` is given."""

    def __init__(
        self,
        raw: Raw,
        sample: Sample,
        uses_labels: bool,
        everything: tuple[Partitions, Pool] | None = None,
    ) -> None:
        self.raw, self.sample, self.labels = raw, sample, supervise(sample, uses_labels)
        self._everything = None if sample.complete else everything
        self._n_classes = int(sample.codes.max()) + 1

    @property
    def reaches_past_sample(self) -> bool:
        return self._everything is not None

    def count(self, new_counter: NewCounter, block_rows: int) -> Any:
        """A counter that has been shown every row once."""
        if self._everything is None:
            (counter := new_counter()).add(self.raw, self.labels)
            return counter
        (data, pool), shape = self._everything, self.labels.shape
        summarise = partial(_count_partition, new_counter, block_rows, shape, self._units)
        return data.reduce(summarise, _merge, pool)

    @cached_property
    def _units(self) -> np.ndarray:
        """The observations that a weight of 1 stands for, in each class, as `supervise` has it."""
        assert self._everything is not None
        each = self._everything[0].survey(partial(_weigh, self._n_classes))
        whole, rows, weight = zip(*each, strict=True)
        return np.ones(self._n_classes) if all(whole) else np.sum(rows, 0) / np.sum(weight, 0)


def _weigh(n_classes: int, info: RowInfo) -> tuple[bool, np.ndarray, np.ndarray]:
    if info.weight is None:
        return True, np.empty(0), np.empty(0)
    rows, weight = (np.bincount(info.codes + 1, w, n_classes + 1)[1:] for w in (None, info.weight))
    return are_whole(info.weight), rows, weight


def _count_partition(
    new_counter: NewCounter,
    block_rows: int,
    shape: TallyShape,
    units: np.ndarray,
    features: Features,
    info: RowInfo,
    pool: Pool,
) -> Any:
    counter, (n_folds, n_codes, n_targets) = new_counter(), shape
    for span, raw in features.placed_blocks(block_rows):
        classes, weight = info.codes[span], info.weights(span)
        folds = info.cross_folds[span] if n_folds > 1 else np.zeros(len(weight), np.int8)
        targets = fewer_targets(np.where(weight[:, None] > 0, info.targets(span), 0))[:, :n_targets]
        counts = weight * units[classes]
        counter.add(raw, Supervision(classes % n_codes, n_codes, weight, counts, folds, targets))
    return counter


def _merge(first: Any, second: Any) -> Any:
    return first.merge(second)


class Tally(NamedTuple):
    """The labels of each level's rows, by cross fold."""

    sums: np.ndarray  # as `TallyShape` describes them
    all_sums: np.ndarray  # the same for one level of all the rows, even of levels left out
    n_targets: int = 0

    @property
    def counts(self) -> np.ndarray:
        """(levels, cross folds, classes)."""
        return self.sums[..., : self.sums.shape[-1] - self.n_targets]

    @property
    def totals(self) -> np.ndarray:
        """(cross folds, classes)."""
        return self.all_sums[:, : self.sums.shape[-1] - self.n_targets]

    def scores(self, sets: np.ndarray, prior_rare_rows: float) -> tuple[np.ndarray, np.ndarray]:
        """Each level's scores for new rows, (levels, scores), and from each of these sets of cross
        folds, (sets, levels, scores). Training rows get the latter: a row encoded from its own
        label would look far more telling than any new row can.

        A level is smoothed with enough rows to hold `prior_rare_rows` of the class that is scored.
        """
        by_fold, n_rows = np.ascontiguousarray(self.sums.transpose(1, 2, 0)), self.totals.sum()
        score = _target_scores if self.n_targets else partial(_class_scores, prior_rare_rows)

        def of_set(folds: np.ndarray) -> np.ndarray:
            sums = by_fold[folds].sum(axis=0)
            is_known = sums[: len(sums) - self.n_targets].sum(axis=0) > FEWEST_STORED_ROWS - 0.5
            return score(sums, self.all_sums[folds].sum(axis=0), n_rows) * is_known[:, None]

        of_sets = np.array([of_set(folds).astype(np.float32) for folds in sets])
        return of_set(np.ones(len(by_fold), bool)), of_sets


def _log_frequency(in_level: np.ndarray, total: float, n_rows: float) -> np.ndarray:
    return np.log(np.maximum((in_level / total * n_rows).round(6) / RARE_COUNT, 1.0))


def _target_scores(sums: np.ndarray, totals: np.ndarray, n_rows: float) -> np.ndarray:
    """For each level: its log frequency, then how far each target's smoothed mean is from usual."""
    in_level, total = sums[0], max(totals[0], np.finfo(float).tiny)
    excess = sums[1:] - totals[1:, None] / total * in_level
    means = (excess / (in_level + _PRIOR_COUNT)).round(12)  # so that a constant gives exactly 0
    return np.column_stack([_log_frequency(in_level, total, n_rows), *means])


def _class_scores(
    prior_rare_rows: float, counts: np.ndarray, totals: np.ndarray, n_rows: float
) -> np.ndarray:
    """For each level: its log frequency in `n_rows`, then the log lift that it gives to each class.

    `counts` is (classes, levels), and `totals` has each class's count.
    """
    in_level, total = counts.sum(axis=0), max(totals.sum(), np.finfo(float).tiny)
    columns = [_log_frequency(in_level, total, n_rows)]
    shares = totals / total
    for code in scored_codes(len(totals)):
        rarer = min(shares[code], 1 - shares[code])
        prior = max(_PRIOR_COUNT, prior_rare_rows / rarer if rarer > 0 else 0)
        columns.append(_log_lift(counts[code], in_level, shares[code], prior))
        if len(totals) == 2:  # log odds, so that it doesn't matter which class is rare
            columns[-1] -= _log_lift(counts[0], in_level, shares[0], prior)
    return np.column_stack(columns)


def _log_lift(in_class: np.ndarray, in_level: np.ndarray, share: float, prior: float) -> np.ndarray:
    """log(smoothed share of the class in each level / its share overall)."""
    if share <= 0:
        return np.zeros(len(in_level))
    return np.log((in_class / share + prior) / (in_level + prior))


def pad_scores(scores: np.ndarray) -> np.ndarray:
    """Add a last level of zeros, for position -1 to find. Levels are the last axis but one."""
    return np.concatenate(
        [scores, np.zeros((*scores.shape[:-2], 1, scores.shape[-1]), scores.dtype)], axis=-2
    )


def look_up(of_sets: np.ndarray, sets: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """of_sets[sets, levels] for padded scores, by one flat index, which is far quicker."""
    _, n_levels, n_scores = of_sets.shape
    places = sets * n_levels + np.where(levels < 0, n_levels - 1, levels)
    return of_sets.reshape(len(of_sets) * n_levels, n_scores).take(places, axis=0)


class TrainingLevels(NamedTuple):
    """A column's levels, in an order that no library's category order can change."""

    levels: list[Level]
    tally: Tally
    weight: np.ndarray  # each level's sample weight
    n_rows: np.ndarray  # as `Supervision` counts them
    of_numbers: bool
    complete: bool  # whether every level of the tallied rows is here


def level_quotas(n_sampled: Mapping[Any, int], labels: Supervision) -> dict[Any, int]:
    """How many levels each column may keep, given how many the sample shows."""
    if not n_sampled:
        return {}
    seen = np.array(list(n_sampled.values()))
    budget = min(_MOST_LEVELS, _MOST_COUNTS // labels.shape.size)
    quotas = np.maximum(class_quotas(_QUOTA_GROWTH * seen, budget), _LEAST_QUOTA)
    if not labels.n_scores:  # such a tally is small, and the published methods keep every level
        quotas = np.maximum(quotas, seen)
    return dict(zip(n_sampled, quotas.tolist(), strict=True))


def tally_levels(
    quotas: Mapping[Any, int],
    shape: TallyShape,
    count: Callable[[dict[Any, NewCounter]], dict[Any, Any]],
) -> dict[Any, TrainingLevels]:
    """Tally each named column. `count` makes one pass, in which each counter sees its column."""
    new = partial(_LevelCounter, shape)
    counters = count({name: partial(new, quota) for name, quota in quotas.items()})
    over = {name: quota for name, quota in quotas.items() if counters[name].gave_up}
    buckets = count({name: partial(_BucketCounter, quota) for name, quota in over.items()})
    counters |= count({name: partial(new, over[name], buckets.pop(name).ranks()) for name in over})
    return {name: counters.pop(name).finish() for name in quotas}


class _Block(NamedTuple):
    """A block of one column, as its rows of positive weight show it."""

    levels: list[Level]  # a level is repeated if two values share its name
    n_rows: np.ndarray  # of each level
    positions: np.ndarray  # of each row's level; anything where the weight is 0
    of_numbers: bool

    @classmethod
    def of(cls, column: Levels, labels: Supervision) -> Self:
        codes, values = column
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
    """Counts a column's rows in buckets, by the hashes of their levels."""

    def __init__(self, quota: int) -> None:
        self.quota, self.n_rows = quota, np.zeros(quota * _BUCKETS_A_LEVEL)

    def add(self, column: Levels, labels: Supervision) -> None:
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

    def add(self, column: Levels, labels: Supervision) -> None:
        if self.gave_up:
            return
        block = _Block.of(column, labels)
        self.of_numbers &= block.of_numbers
        slots = np.append(self._admit(block.levels), 0)[block.positions]
        labels.add_to(self.counts, slots)
        for sums, values in zip(self.weight.T, (labels.weight, labels.n_rows), strict=True):
            np.add.at(sums, slots, values)

    def merge(self, other: "_LevelCounter") -> "_LevelCounter":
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

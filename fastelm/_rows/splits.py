"""Turn every form of `cv` into per-row fold data, once, and check it.

`RowInfo.folds` takes one of two forms:

- 1-D: each row's fold, or -1 for a row that is in every training set. Split k validates on fold
  k and trains on all the rest, so the splits can share their work.
- 2-D: (rows, splits), holding TRAIN, VALIDATE or 0 for neither. This is for supplied splits that
  don't have that shape, such as time-ordered ones.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial, reduce
from itertools import islice
from numbers import Number
from typing import Any

import numpy as np

from fastelm._base import labels
from fastelm._base.errors import ParameterError, ParameterTypeError, named
from fastelm._base.parameters import MAX_FOLDS, check, check_count
from fastelm.kernels.folds import deal_groups, deal_rows
from .census import Census, shuffled_places
from .partitions import Partitions, RowInfo

TRAIN, VALIDATE = 1, 2

_SPLITS = 5  # unless a count is given
_FEWEST_AVERAGED_FOLDS = 3


@dataclass(frozen=True)
class Splits:
    complement: bool  # whether the folds have the 1-D form
    train_weight: np.ndarray  # (splits + 1, classes); the last row is for the final fit
    valid_weight: np.ndarray  # (splits, classes)

    def __len__(self) -> int:
        return len(self.valid_weight)

    @property
    def valid_share(self) -> float:
        """Of all the weight, what an average split validates."""
        return float(self.valid_weight.sum() / self.train_weight[-1].sum()) / len(self)

    @property
    def are_averaged(self) -> bool:
        """Whether their boosted members serve as the model. Otherwise more learn from all rows."""
        return self.complement and len(self) >= _FEWEST_AVERAGED_FOLDS

    def plus(self, other: "Splits") -> "Splits":
        train = self.train_weight + other.train_weight
        return Splits(self.complement, train, self.valid_weight + other.valid_weight)


def assign_splits(
    data: Partitions,
    census: Census,
    cv: Any,
    rng: np.random.Generator,
    n_folds: int = 5,
    stratified: bool = True,
    name: str = "cv",
) -> tuple[Partitions, Splits]:
    """Give each row its folds. A `cv` of None asks for `n_folds`, or as many as there can be."""
    generated = is_fold_count(cv)
    if generated:
        wanted = n_folds if cv is None else check(name, cv)
        data, n_splits = deal_folds(data, census, wanted, rng, stratified, at_most=cv is None)
    else:
        folds, n_splits = _supplied_folds(data, cv, name)
        if data.grouped:
            _check_groups(collect(data, "groups"), collect(data, "codes"), folds, n_splits, name)
        data = data.with_values("folds", folds)
    splits = weigh_splits(data, n_splits, len(census.classes))
    check_training_sets(splits, census, name)
    if not generated and not splits.valid_weight.any():
        problem = "has a weight of 0, so nothing can be scored"
        raise ParameterError(f"Every validation row of {named(name)} {problem}.")
    return data, splits


def hold_out_one_fold(
    data: Partitions, census: Census, n_folds: int, rng: np.random.Generator
) -> tuple[Partitions, Splits] | None:
    """A single split. None if large groups or heavy rows give it far from its share of a class."""
    data, _ = deal_folds(data, census, n_folds, rng, at_most=True)
    data = data.annotate("folds", lambda info: (info.folds == 0).astype(np.int32) - 1)
    splits = weigh_splits(data, 1, len(census.classes))
    shares = splits.valid_weight[0] / splits.train_weight[-1] * n_folds
    return (data, splits) if (np.abs(shares - 1) < 0.5).all() else None


def weigh_splits(data: Partitions, n_splits: int, n_classes: int) -> Splits:
    shape = n_splits, n_classes
    weighed = data.survey(lambda info: weigh_rows(info.codes, info.weight, info.folds, *shape))
    return reduce(Splits.plus, weighed)


def check_training_sets(splits: Splits, census: Census, name: str) -> None:
    for fold, class_weights in enumerate(splits.train_weight[:-1]):
        problem, lacking = f"Fold {fold} of {named(name)} has no training rows", class_weights == 0
        if census.n_targets and lacking.all():
            raise ParameterError(f"{problem} with a weight above zero. Change the split.")
        if not census.n_targets and lacking.any():
            raise ParameterError(
                f"{problem}{census.of_class(lacking)}. Every training set needs every class: "
                "change the split, or pass a fold count."
            )


def sides(folds: np.ndarray, split: int) -> tuple[np.ndarray, np.ndarray]:
    """Masks of a split's training and validation rows."""
    if folds.ndim == 1:
        return folds != split, folds == split
    return folds[:, split] == TRAIN, folds[:, split] == VALIDATE


def are_forward(roles: np.ndarray) -> bool:
    """Whether 2-D folds go forward in time: no split validates what an earlier one has used, and
    some later one trains on what the first has validated."""
    is_used = np.zeros(len(roles), bool)
    for role in roles.T:
        if (is_used & (role == VALIDATE)).any():
            return False
        is_used |= role > 0
    if roles.shape[1] == 1:  # only the order of the rows can show it
        return bool((roles == VALIDATE).argmax() > np.flatnonzero(roles == TRAIN).max())
    return bool((roles[roles[:, 0] == VALIDATE] == TRAIN).any())


def without_first_splits(folds: np.ndarray, count: int) -> np.ndarray:
    return np.maximum(folds - count, -1) if folds.ndim == 1 else folds[:, count:]


def weigh_rows(
    codes: np.ndarray, weight: np.ndarray | None, folds: np.ndarray, n_splits: int, n_classes: int
) -> Splits:
    bins = n_classes + 1  # the first is for the rows of weight 0
    if folds.ndim == 1:
        cells = (folds + 1).astype(np.int64) * bins + codes + 1
        table = np.bincount(cells, weight, (n_splits + 1) * bins).reshape(-1, bins)[:, 1:] * 1.0
        # Sums from both ends, not total - fold: a tiny weight mustn't round to none.
        before, after = table.cumsum(axis=0), table[::-1].cumsum(axis=0)[::-1]
        train = before + np.vstack([after[2:], np.zeros((2, n_classes))])
        return Splits(True, train, table[1:])

    def weigh(rows: Any) -> np.ndarray:
        return np.bincount(codes[rows] + 1, None if weight is None else weight[rows], bins)[1:]

    totals = np.array([[weigh(side) for side in sides(folds, k)] for k in range(n_splits)], float)
    return Splits(False, np.vstack([totals[:, 0], weigh(slice(None))]), totals[:, 1])


def collect(data: Partitions, name: str) -> np.ndarray:
    columns = data.survey(lambda info: getattr(info, name))
    return columns[0] if len(columns) == 1 else np.concatenate(columns)


def is_fold_count(cv: Any) -> bool:
    return cv is None or isinstance(cv, Number)


def is_splitter(cv: Any) -> bool:
    return hasattr(cv, "split") and not isinstance(cv, str | bytes)


def run_splitter(splitter: Any, y: np.ndarray, groups: np.ndarray | None) -> Iterable[Any]:
    # A splitter reads only the length of X, so the features stay where they are.
    is_classes, y = y.ndim == 1, y[:, 0] if y.shape[1:] == (1,) else y
    if y.dtype == object:  # scikit-learn can't stratify on these
        y = labels.encode(y, labels.distinct(y, "y"))
    try:
        return list(
            islice(splitter.split(np.broadcast_to(0.0, (len(y), 1)), y, groups), MAX_FOLDS + 1)
        )
    except ValueError as error:
        if is_classes:
            raise
        advice = "y isn't one column of classes, so give a fold count, or a splitter such as KFold"
        raise ValueError(f"{type(splitter).__name__} failed: {error} ({advice}.)") from error


def _supplied_folds(data: Partitions, cv: Any, name: str) -> tuple[np.ndarray, int]:
    if isinstance(cv, ForwardInTime):
        stretches = cv.stretches(collect(data, "codes"), name)
        roles = np.zeros((len(stretches), stretches.max()), np.int8, order="F")
        for split, role in enumerate(roles.T):
            role[(stretches >= 0) & (stretches <= split)] = TRAIN
            role[stretches == split + 1] = VALIDATE
        return roles, roles.shape[1]
    if is_splitter(cv):
        groups = collect(data, "groups") if data.grouped else None
        cv = run_splitter(cv, collect(data, "y"), groups)
    if isinstance(cv, str | bytes) or not isinstance(cv, Iterable):
        raise ParameterTypeError(
            f"{named(name)} must be a fold count, one fold id a row, a list of (train, validation) "
            f"indices or a scikit-learn splitter, not {cv!r}."
        )
    if not hasattr(cv, "__len__") and not hasattr(cv, "shape"):
        cv = list(islice(cv, MAX_FOLDS + 1))
    if len(getattr(cv, "shape", ())) == 1 or (len(cv) and _is_one_value(next(iter(cv)))):
        return _from_fold_ids(labels.as_column(cv, name, data.n_rows), name)
    check_count(f"The number of splits in {named(name)}", len(cv), 1, MAX_FOLDS)
    return _from_pairs(cv, collect(data, "codes") >= 0, name), len(cv)


def _is_one_value(item: Any) -> bool:
    return isinstance(item, str | bytes) or not hasattr(item, "__len__")


def _from_fold_ids(ids: np.ndarray, name: str) -> tuple[np.ndarray, int]:
    names = labels.distinct(ids, name)
    names = names[[value != -1 for value in names.tolist()]]
    check_count(f"The number of distinct fold ids in {named(name)}", len(names), 1, MAX_FOLDS)
    return labels.encode(ids, names), len(names)


def _from_pairs(pairs: Any, counted: np.ndarray, name: str) -> np.ndarray:
    n_rows = len(counted)
    roles = np.zeros((n_rows, len(pairs)), np.int8, order="F")
    for fold, pair in enumerate(pairs):
        where = f"Fold {fold} of {named(name)}"
        if not hasattr(pair, "__len__") or len(pair) != 2:
            raise ParameterError(f"{where} must be a pair: (training rows, validation rows).")
        train = _row_mask(pair[0], n_rows, where, "training")
        valid = _row_mask(pair[1], n_rows, where, "validation")
        if (both := train & valid).any():
            raise ParameterError(f"{where} has overlapping sides: row {both.argmax()} is in both.")
        roles[train, fold], roles[valid, fold] = TRAIN, VALIDATE
    validated = roles == VALIDATE
    if not roles[counted].all() or validated.sum(axis=1).max() > 1:
        return roles
    return np.where(validated.any(axis=1), validated.argmax(axis=1), -1).astype(np.int32)


def _row_mask(rows: Any, n_rows: int, where: str, side: str) -> np.ndarray:
    rows = np.asarray(rows)
    if rows.dtype == bool and rows.shape == (n_rows,):
        rows = np.flatnonzero(rows)
    if rows.size == 0:
        raise ParameterError(f"{where} is empty: it has no {side} rows.")
    if rows.ndim != 1 or rows.dtype.kind not in "iu":
        raise ParameterError(f"{where} must give its {side} rows as a 1-D list of row numbers.")
    if rows.min() < 0 or rows.max() >= n_rows:
        raise ParameterError(f"{where} has {side} rows outside the range 0 to {n_rows - 1}.")
    mask = np.zeros(n_rows, bool)
    mask[rows] = True
    if mask.sum() != len(rows):
        raise ParameterError(f"{where} repeats a {side} row. To repeat rows, use sample_weight.")
    return mask


def _check_groups(
    groups: np.ndarray, codes: np.ndarray, folds: np.ndarray, n_splits: int, name: str
) -> None:
    names = labels.distinct(groups, "groups")
    members = labels.encode(groups, names)
    for fold in range(n_splits):
        train, valid = (
            np.bincount(members[side & (codes >= 0)], minlength=len(names)) > 0
            for side in sides(folds, fold)
        )
        if (train & valid).any():
            raise ParameterError(
                f"Fold {fold} of {named(name)} has group {labels.show(names[train & valid][:1])} "
                "on both sides. Use a split that keeps groups whole, or pass a fold count."
            )


def deal_folds(
    data: Partitions,
    census: Census,
    n_folds: int,
    rng: np.random.Generator,
    stratified: bool = True,
    at_most: bool = False,
    keep_classes: bool = True,
) -> tuple[Partitions, int]:
    """Give each row a fold. With `at_most`, too few rows or groups make fewer folds.

    With `keep_classes`, a class that falls wholly in one fold is moved to fold -1, with all the
    rows of its groups. That fold is in every training set, so no training set lacks a class.
    """
    if data.grouped:
        groups, counts = count_groups(data, len(census.classes))
        n_folds = _feasible(n_folds, int(counts.any(axis=1).sum()), "groups", at_most)
        folds = spread_groups(counts if stratified else counts.sum(1, keepdims=True), n_folds, rng)
        if keep_classes:
            spread = np.zeros((n_folds, counts.shape[1]), bool)
            np.logical_or.at(spread, folds, counts > 0)
            folds[counts[:, spread.sum(axis=0) == 1].any(axis=1)] = -1
        return data.annotate("folds", partial(_look_up_groups, groups, folds)), n_folds

    n_folds = _feasible(n_folds, int(census.counts.sum()), "rows", at_most)
    if stratified:
        first = census.counts.cumsum() - census.counts
        data = data.annotate("folds", partial(_deal, first, n_folds))
        confined = census.counts == 1
    else:
        sizes = census.partition_counts.sum(axis=1, keepdims=True)
        deal = partial(_deal_plain, sizes.sum(axis=0), rng.integers(2**62, size=1), n_folds)
        data = data.annotate("folds", deal, list(sizes.cumsum(axis=0) - sizes))
        spread = np.any(data.survey(partial(_spread, n_folds, len(census.classes))), axis=0)
        confined = spread.sum(axis=0) == 1
    if keep_classes and confined.any():
        data = data.annotate("folds", lambda info: np.where(confined[info.codes], -1, info.folds))
    return data, n_folds


def _feasible(n_folds: int, available: int, unit: str, at_most: bool) -> int:
    if n_folds > available and not (at_most and available >= 2):
        remedy = "Ask for fewer folds." if available >= 2 else "At least 2 are needed."
        raise ValueError(f"Can't make {n_folds} folds from {available} {unit}. {remedy}")
    return min(n_folds, available)


def _deal(first: np.ndarray, n_folds: int, info: RowInfo) -> np.ndarray:
    folds = np.empty_like(info.codes)
    deal_rows(info.codes, info.places, first, n_folds, folds)
    return folds


def _deal_plain(
    size: np.ndarray, key: np.ndarray, n_folds: int, info: RowInfo, earlier: np.ndarray
) -> np.ndarray:
    one_class = info._replace(codes=np.minimum(info.codes, 0))
    places = shuffled_places(size, key, one_class, earlier)
    return _deal(np.zeros(1, np.int64), n_folds, one_class._replace(places=places))


def _spread(n_folds: int, n_classes: int, info: RowInfo) -> np.ndarray:
    present = np.zeros((n_folds + 1, n_classes + 1), bool)
    present[info.folds, info.codes] = True
    return present[:-1, :-1]


def count_groups(data: Partitions, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct groups, and the rows of each class in each."""
    tallies = data.survey(partial(_tally_groups, n_classes))
    if len(tallies) == 1:
        return tallies[0]
    groups = labels.union([groups for groups, _ in tallies])
    counts = np.zeros((len(groups), n_classes), np.int64)
    for own_groups, own_counts in tallies:
        counts[labels.encode(own_groups, groups)] += own_counts
    return groups, counts


def _tally_groups(n_classes: int, info: RowInfo) -> tuple[np.ndarray, np.ndarray]:
    assert info.groups is not None
    groups = labels.distinct(info.groups, "groups", info.start)
    cells = labels.encode(info.groups, groups).astype(np.int64) * n_classes + info.codes
    counts = np.bincount(cells[info.codes >= 0], minlength=len(groups) * n_classes)
    counts = counts.reshape(-1, n_classes)
    present = counts.any(axis=1)
    return groups[present], counts[present]


def spread_groups(counts: np.ndarray, n_folds: int, rng: np.random.Generator) -> np.ndarray:
    shares = counts / counts.sum(axis=0)
    # Large groups go first, while there is room to even them out. The jitter lets repeats differ.
    order = np.argsort(-shares.max(axis=1) * rng.uniform(0.5, 1, len(shares)), kind="stable")
    folds = np.empty(len(shares), np.int32)
    deal_groups(shares, order, np.zeros((n_folds, shares.shape[1])), folds)
    return folds


def _look_up_groups(groups: np.ndarray, folds: np.ndarray, info: RowInfo) -> np.ndarray:
    assert info.groups is not None
    return np.where(info.codes >= 0, folds[labels.encode(info.groups, groups)], -1)


def split_in_time(cv: Any, times: np.ndarray | None, name: str) -> Any:
    """`cv`, the parameter of this name, as forward splits if there are times."""
    if times is None:
        return cv
    if not (cv is None or isinstance(cv, Number)):
        problem = f"makes the splits, so {named(name)} can only be their number"
        raise ParameterError(f"{named('time')} {problem}.")
    return ForwardInTime(times, _SPLITS if cv is None else check(name, cv), name == "outer_cv")


@dataclass(frozen=True, eq=False)
class ForwardInTime:
    """A form of `cv`. It divides only the rows that count, so it suits inner splits too."""

    times: np.ndarray  # for each row of X, in any sortable form
    n_splits: int
    is_outer: bool = False  # so that each training set will be split forward again

    def stretches(self, codes: np.ndarray, name: str) -> np.ndarray:
        """Each row's stretch of time, from 0, or -1 if the row doesn't count.

        They have about equal rows, and rows of one time are never parted.

        A training set needs every class, so the first split waits for them all. But a class that is
        new in the later half would leave little to test: its first row is put in stretch 0.
        """
        counted = codes >= 0
        times, codes = self.times[counted], codes[counted]
        ordered = np.sort(times)
        rows = [np.flatnonzero(codes == code) for code in np.unique(codes)]
        firsts = np.array([own[times[own].argmin()] for own in rows])
        is_late = times[firsts] > ordered[len(ordered) // 2]
        all_seen = times[firsts[~is_late]].max()
        first = int(ordered.searchsorted(all_seen, "right"))
        if self.is_outer and first < len(times):
            first = int(ordered.searchsorted(ordered[first], "right"))
        if first == len(times):
            wanted = "two different times" if self.is_outer else "a time"
            raise ParameterError(
                f"The rows can't be split forward in time for {named(name)}, which needs {wanted} "
                "after the first row of every class. Give more times, or leave the time out."
            )
        first = max(first, len(times) // (self.n_splits + 1))
        starts = np.unique(ordered[np.linspace(first, len(times), self.n_splits, False, dtype=int)])
        stretches = np.where(counted, starts.searchsorted(self.times, "right"), -1)
        stretches[np.flatnonzero(counted)[firsts[is_late]]] = 0
        return stretches

"""Find the crosses that tell what neither single columns nor gates can.

Fit a logistic model, or for targets a linear one, with one value for each bin of each column.
Measure every pair of columns against its gradients. If the best is beyond chance, keep it, add it
to the model, and let it pair with the other columns in turn.

Gates learn a smooth effect better than cells do, and the cells' noisy scores would only distract
them. So a cross counts by how much more it tells than its *blurred* form, in which neighbouring
bins are merged. What is left is rough: one day at one airport, or one user in one hour.

A number can be rough by itself, where it is really a code, a place or a time. It is then cut into
thousands of bins, and those are crossed too.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, combinations, islice, zip_longest
from typing import Any, NamedTuple

import numpy as np

from fastelm._data.constraints import Constraints
from fastelm.kernels.crosses import backfit, measure_cross
from .coding import ColumnCoding, Matches
from .crosses import MOST_CELLS, Factor, count_cells
from .encoders import Encoder, Input
from .scaling import pool_columns, row_counts
from .sparse import WideEncoder
from .target_encoding import Supervision, scored_codes

# Candidates for a cross
_MOST_CANDIDATES = 24  # which make 276 pairs
_MOST_VALUES = 64  # a number with up to this many has a bin for each
_QUANTILES = 16
_FINE_QUANTILES, _FINE_BIN_ROWS = 4_096, 4  # the most, and the fewest rows for each
_HUGE = 1e100  # values are clipped to this where they are squared

# The search
MOST_CROSSES = 6  # or half as many if each has several scores, which slow every stage
_FEWEST_ROWS = 1_000  # below this a cross can't be told from chance, and the search is skipped
_MOST_OUTPUTS = 3  # classes that are searched, each against the rest
# In standard deviations of the null. Its tail is long where cells are few, and pairs are hundreds.
_LEAST_Z = 5.0
# Pairs are ranked on all the labels, so the best must also show in each split's training rows.
_LEAST_HELD_OUT_Z = 3.0
_LEAST_FINE_Z = 2.5  # of a number's fine bins by themselves, for them to be crossed
_LEAST_ROUGHNESS = 0.25  # a cross's own gain, over that of its blurred form
_LEAST_NOVELTY = 1.25  # its gain, over that of its two terms if each is crossed with noise
_FEWEST_BLURRED_BINS = 4
_LEAST_VARIANCE = 1.0  # added, so that a few rare rows that share a cell by chance don't count
_RIDGE = 5.0
# The model sees its rows' own labels. With a weaker ridge, small cells would hide the next cross.
_MODEL_RIDGE = 20.0
_NEWTON_STEPS = 3
_SWEEPS = 2  # over the columns, in each Newton step
_LONGEST_STEP = 2.0  # in log odds or standard deviations, for any row
_LEAST_NOISE = 1e-4  # of a target's variance
_HASH_STRIDE = 0x9E3779B1


class _Bins(NamedTuple):
    """Each row's bin, among those that are occupied."""

    codes: np.ndarray
    size: int

    @classmethod
    def of(cls, cells: np.ndarray) -> "_Bins":
        if cells.max() > 4 * len(cells):
            cells = np.unique(cells, return_inverse=True)[1]
        occupied = np.bincount(cells) > 0
        return cls((occupied.cumsum() - 1).astype(np.int32)[cells], int(occupied.sum()))

    def cells(self, other: "_Bins") -> np.ndarray:
        return self.codes.astype(np.int64) * other.size + other.codes

    def blurred(self, ranking: np.ndarray) -> "_Bins":
        """Neighbours by `ranking` are merged. Gates see levels in the order of their effects."""
        size = min(self.size, max(_FEWEST_BLURRED_BINS, round(self.size**0.5)))
        ranks = ranking.argsort(kind="stable").argsort()
        return _Bins((ranks * size // self.size).astype(np.int32)[self.codes], size)


class _Term(NamedTuple):
    """A column or a cross."""

    factors: tuple[Factor, ...]
    bins: _Bins
    blurred: _Bins
    is_smooth: bool = False  # a number in a few quantiles. Gates learn two such well enough


@dataclass
class _Pair:
    first: _Term
    second: _Term
    gain: float = np.inf  # when it was last measured. It seldom rises as the model grows.

    @property
    def factors(self) -> tuple[Factor, ...]:
        return tuple(sorted(self.first.factors + self.second.factors, key=lambda own: own.key))

    def crossed(self) -> _Term:
        first, second = self.first, self.second
        bins, blurred = first.bins.cells(second.bins), first.blurred.cells(second.blurred)
        return _Term(self.factors, _Bins.of(bins), _Bins.of(blurred))


def find_crosses(
    base: Encoder,
    encoded: np.ndarray,
    matches: Matches,
    labels: Supervision,
    constraints: Constraints | None,
) -> list[tuple[Factor, ...]]:
    """The factors of each cross, from training rows that `base` has read with cross-fitting."""
    # A target may have less noise than the cells' scores. Gates then do better on plain numbers.
    is_target = labels.targets.shape[1] > 0
    needed = {own.position for own in base.inputs if not (is_target and own.coding.plain_format)}
    if labels.counts.sum() < _FEWEST_ROWS or isinstance(base, WideEncoder) or not needed:
        return []
    order = np.argsort(labels.folds, kind="stable")
    model, candidates = _AdditiveModel(labels, order), list(_candidates(base, encoded, labels))

    def bins_of(factor: Factor) -> _Bins:
        return _Bins.of(factor.bins(base, encoded, matches)[order])

    model.add(*(bins_of(own.factor) for own in candidates))
    nothing = _Term((), one_bin := _Bins(np.zeros(len(order), np.int32), 1), one_bin)
    columns, new = [], []
    for (factor, finer, is_crossable), (bins, effects) in zip(candidates, model.terms, strict=True):
        if is_crossable and bins.size > 1:
            ranking = effects[0].round(9) if factor.edges is None else np.arange(bins.size)
            columns.append(_Term((factor,), bins, bins.blurred(ranking), finer is not None))
        # Whoever limits the interactions wants effects that can be read, and these can't.
        if is_crossable and finer and not (constraints and constraints.interaction):
            bins = bins_of(finer)
            alone = _Pair(_Term((finer,), bins, bins.blurred(np.arange(bins.size))), nothing)
            if model.measure(alone, _LEAST_FINE_Z):
                columns.append(alone.first)
                new.append(alone)
    new += [_Pair(a, b) for a, b in combinations(columns, 2) if not (a.is_smooth and b.is_smooth)]

    found: list[tuple[Factor, ...]] = []
    pairs: dict[tuple[Any, ...], _Pair] = {}
    while True:
        for pair in (pair for pair in new if _is_allowed(pair.factors, needed, constraints)):
            pairs.setdefault(tuple(own.key for own in pair.factors), pair)
        taken = [_columns(own) for own in found]
        if not (best := model.best(p for p in pairs.values() if _columns(p.factors) not in taken)):
            return found
        found.append(best.factors)
        if len(found) >= MOST_CROSSES / min(2, labels.n_scores):
            return found
        model.add((cross := best.crossed()).bins, steps=1)
        new = [_Pair(cross, column) for column in columns]


def _columns(factors: tuple[Factor, ...]) -> set[tuple[int, int]]:
    return {(own.input, own.part) for own in factors}


def _is_allowed(
    factors: tuple[Factor, ...], needed: set[int], constraints: Constraints | None
) -> bool:
    """It must have one of the `needed` inputs."""
    inputs = [own.input for own in factors]
    is_sound = len(_columns(factors)) == len(factors) and count_cells(factors) <= MOST_CELLS
    is_within = not constraints or constraints.allow_cross(inputs)
    return is_sound and is_within and not needed.isdisjoint(inputs)


class _Candidate(NamedTuple):
    """A column of the additive model."""

    factor: Factor
    finer: Factor | None
    is_crossable: bool


def _candidates(base: Encoder, encoded: np.ndarray, labels: Supervision) -> Iterator[_Candidate]:
    chosen = [(own, part) for own in base.inputs for part in own.coding.crossed_parts]
    if len(chosen) > _MOST_CANDIDATES:
        chosen = _most_promising(chosen, _strengths(encoded, labels))
    for own, part in chosen:
        if own.coding.n_levels is not None:
            yield _Candidate(Factor(own.position, 0, own.coding.n_levels + 1, None), None, True)
            continue
        cuts = _cut(encoded[:, own.start + part], labels.counts)
        factor, *finer = (Factor.of_number(own.position, part, edges) for edges in cuts)
        yield _Candidate(factor, next(iter(finer), None), _is_unlabelled(own.coding, part))


def _is_unlabelled(coding: ColumnCoding, part: int) -> bool:
    """A column that labels inform would bring them into the cells."""
    return part < coding.width - coding.n_informed


def _most_promising(
    parts: list[tuple[Input, int]], strength: np.ndarray
) -> list[tuple[Input, int]]:
    """Plain numbers take turns with the rest: a day of the month tells nothing until crossed."""
    ranked = sorted(parts, key=lambda pair: -strength[pair[0].start + pair[1]])
    plain = [pair for pair in ranked if pair[0].coding.plain_format]
    others = [pair for pair in ranked if not pair[0].coding.plain_format]
    turns = filter(None, chain.from_iterable(zip_longest(others, plain)))
    return sorted(islice(turns, _MOST_CANDIDATES), key=lambda pair: pair[0].start + pair[1])


def _strengths(encoded: np.ndarray, labels: Supervision) -> np.ndarray:
    """Each column's largest squared correlation with a class or a target."""
    shares = labels.counts / labels.counts.sum()
    values = np.clip(encoded.astype(np.float64, copy=False), -_HUGE, _HUGE)
    missing = np.isnan(values)
    values[missing] = 0
    values -= shares @ values / (np.maximum(shares @ ~missing, 1e-300) if missing.any() else 1)
    values[missing] = 0
    outcomes = labels.outcomes().T
    centred = outcomes - (outcomes @ shares)[:, None]
    covariance = (centred * shares) @ values
    variances = np.outer(centred**2 @ shares, shares @ np.square(values, out=values))
    # Rounded, so that columns that tie are in the same order however the sums were made.
    return (covariance**2 / np.maximum(variances, 1e-300)).max(axis=0).round(12)


def _cut(values: np.ndarray, counts: np.ndarray) -> list[np.ndarray]:
    """The edges of a number's bins, each between two pooled values; and those of any finer bins."""
    (pooled,), (order,) = pool_columns(values[:, None], row_counts(counts))
    values, pooled = values[order], pooled[order]
    distinct = np.unique(pooled[np.isfinite(pooled)])
    # Not midway, where among evenly spaced values an edge would be one of them.
    edges = 0.499 * distinct[:-1] + 0.501 * distinct[1:]
    if np.count_nonzero(values[1:] > values[:-1]) < _MOST_VALUES or not len(edges):
        return [np.unique(edges)]
    upto = counts[order[: np.count_nonzero(pooled < np.inf)]].cumsum()
    cuts = []
    for count in _QUANTILES, min(_FINE_QUANTILES, len(upto) // _FINE_BIN_ROWS):
        marks = upto.searchsorted((np.arange(1, count) / count - 1e-9) * upto[-1])
        cuts.append(np.unique(edges[distinct.searchsorted(pooled[marks]).clip(0, len(edges) - 1)]))
    return cuts


class _AdditiveModel:
    """One for each of a few classes or targets. Their rows are sorted by cross fold."""

    def __init__(self, labels: Supervision, order: np.ndarray) -> None:
        self._is_linear = labels.targets.shape[1] > 0
        if self._is_linear:
            self._targets = labels.targets[order, :_MOST_OUTPUTS].T
            start = np.zeros(len(self._targets))
        else:
            in_class = np.bincount(labels.codes, labels.counts).round(6)
            scored = sorted(scored_codes(labels.n_codes), key=lambda code: -in_class[code])
            scored = scored[:_MOST_OUTPUTS]
            self._targets = labels.codes[order] == np.array(scored)[:, None]
            start = np.log(in_class[scored] / np.maximum(in_class.sum() - in_class[scored], 1e-6))
        self._counts = labels.counts[order]
        self._sources, n_folds = labels.sources, labels.shape.n_folds
        self._bounds = np.append(0, np.bincount(labels.folds, minlength=n_folds).cumsum())
        self._scores = np.repeat(start[:, None], len(order), axis=1)
        self.terms: list[tuple[_Bins, np.ndarray]] = []  # with their effects, as (outputs, bins)
        self._most_cells = 1 << len(order).bit_length()
        self._work = np.empty(6 * self._most_cells)
        self._permutation = np.random.default_rng(0).permutation(len(order))
        self._differentiate()

    def add(self, *new: _Bins, steps: int = _NEWTON_STEPS) -> None:
        """Newton steps, each of which solves its least squares a term at a time, the new first."""
        self.terms[:0] = [(bins, np.zeros((len(self._scores), bins.size))) for bins in new]
        for _ in range(steps):
            self._scores += _step(self.terms * _SWEEPS, self._gradient, self._hessian, _MODEL_RIDGE)
            self._differentiate()

    def best(self, pairs: Iterable[_Pair]) -> _Pair | None:
        """The one that gains most, if it is beyond chance. Only those that might are measured."""
        best, most = None, 0.0
        for pair in sorted(pairs, key=lambda pair: -pair.gain):
            if pair.gain > most:
                pair.gain = self.measure(pair, _LEAST_Z, to_beat=most)
            if pair.gain > most:
                best, most = pair, pair.gain
        sets, chosen, _, _ = self._sources
        usable = np.repeat(sets[chosen[1:]].any(axis=1), np.diff(self._bounds), axis=1)
        holds = (best and self.measure(best, _LEAST_HELD_OUT_Z, own) for own in usable if own.any())
        return best if all(holds) else None

    def measure(
        self, pair: _Pair, least_z: float, usable: np.ndarray | None = None, to_beat: float = 0
    ) -> float:
        """What the cross gains once its blurred form is fitted, or 0 if that is too little.

        If it can't gain `to_beat`, the result is only a bound. `usable` marks the rows that count.
        """
        first, second, g, h = pair.first, pair.second, self._gradient, self._hessian
        size = first.blurred.size * second.blurred.size
        if size == first.bins.size * second.bins.size:
            return 0
        g, h = (g, h) if usable is None else (g * usable, h * usable)
        if (gain := self._gain(first.bins, second.bins, g, h, least_z)) <= to_beat:
            return gain
        smooth = self._gain(first.blurred, second.blurred, g, h, 0)
        blurred = _Bins(first.blurred.cells(second.blurred).astype(np.int32), size)
        g = g - h * _step([(blurred, np.zeros((len(g), size)))], g, h, _RIDGE)
        gain = self._gain(first.bins, second.bins, g, h, least_z)
        if gain <= _LEAST_ROUGHNESS * smooth:
            return 0
        # The ridge leaves part of each term's effect, which a cross with mere noise would find too.
        each = (first.bins, self._shuffled(second.bins)), (self._shuffled(first.bins), second.bins)
        idle = sum(self._gain(*own, g, h, 0) for own in each) if second.factors else 0
        return (gain - idle) * (gain > _LEAST_NOVELTY * idle)

    def _shuffled(self, bins: _Bins) -> _Bins:
        return bins._replace(codes=bins.codes[self._permutation])

    def _gain(
        self, first: _Bins, second: _Bins, g: np.ndarray, h: np.ndarray, least_z: float
    ) -> float:
        """Cells that are too many share places, as if at random. That only dilutes their gain."""
        n_cells, most = first.size * second.size, self._most_cells
        cells = first.codes, second.codes, second.size if n_cells <= most else _HASH_STRIDE
        known = self._bounds, _RIDGE, self._work[: 6 * min(n_cells, most)].reshape(6, -1)
        each = [measure_cross(*cells, most - 1, g[k], h[k], *known) for k in range(len(g))]
        gain, variance = map(sum, zip(*each, strict=True))
        # Rounded, so that pairs that tie are in the same order however the sums were made.
        return round(gain, 6) * (gain >= least_z * (variance + _LEAST_VARIANCE) ** 0.5)

    def _differentiate(self) -> None:
        if self._is_linear:  # over the noise, the loss is a log likelihood, as the logistic one is
            errors = self._targets - self._scores
            noise = np.average(errors**2, axis=1, weights=self._counts).clip(_LEAST_NOISE)
            self._hessian = self._counts / noise[:, None]
            self._gradient = errors * self._hessian
            return
        chance = 1 / (1 + np.exp(-self._scores))
        self._gradient = (self._targets - chance) * self._counts
        self._hessian = chance * (1 - chance) * self._counts


def _step(
    terms: list[tuple[_Bins, np.ndarray]], g: np.ndarray, h: np.ndarray, ridge: float
) -> np.ndarray:
    """Update each term's effects in place, and return the change in each row's scores."""
    change = np.zeros(g.shape)
    for bins, effects in terms:
        work = np.empty((2, bins.size))
        for own in zip(g, h, effects, change, strict=True):
            backfit(bins.codes, ridge, _LONGEST_STEP, *own, work)
    return change

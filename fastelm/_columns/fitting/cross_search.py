"""Find the crosses that tell what an additive model of the columns misses.

Fit a logistic model, or for targets a linear one, with one value for each bin of each column.
Measure every pair of columns against its gradients. If the best is beyond chance, keep it, add it
to the model, and let it pair with the other columns in turn.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from fastelm.kernels.crosses import measure_cross
from ..crosses import Base, Factor, count_cells
from ..encoder import Encoder, Matches
from .factors import choose_candidates
from .supervision import Supervision, scored_codes
from .tallies import MOST_COUNTS

MOST_CROSSES = 4
_MOST_CELLS = 1 << 17
_FEWEST_ROWS = 1_000  # below this a cross can't be told from chance, and the search is skipped
_MOST_OUTPUTS = 3  # classes that are searched, each against the rest
# In standard deviations of the null. Its tail is long where cells are few, and pairs are hundreds.
_LEAST_Z = 8.0
# Pairs are ranked on all the labels, so the best must also show in each split's training rows.
_LEAST_HELD_OUT_Z = 5.0
_RETRY_Z = 4.0  # a pair that falls below this isn't measured again
_LEAST_VARIANCE = 1.0  # added, so that a few rare rows that share a cell by chance don't count
_RIDGE = 5.0
_NEWTON_STEPS = 3
_SWEEPS = 2  # over the columns, in each Newton step
_LONGEST_STEP = 2.0  # in log odds or standard deviations, for any row
_LEAST_NOISE = 1e-4  # of a target's variance


class _Term(NamedTuple):
    """A column or a cross, with each row's bin among those that are occupied."""

    members: frozenset[int]  # positions among the candidates
    bins: np.ndarray
    size: int

    @classmethod
    def of(cls, members: frozenset[int], cells: np.ndarray) -> "_Term":
        occupied = np.bincount(cells) > 0
        return cls(members, (occupied.cumsum() - 1).astype(np.int32)[cells], int(occupied.sum()))


def find_crosses(
    base: Encoder, encoded: np.ndarray, matches: Matches, labels: Supervision
) -> list[tuple[Factor, ...]]:
    """The factors of each cross, from training rows that `base` has read with cross-fitting."""
    if labels.counts.sum() < _FEWEST_ROWS or not isinstance(base, Base) or base.width < 2:
        return []
    candidates = choose_candidates(base, encoded, labels)
    if not any(candidate.discrete for candidate in candidates):
        return []  # hidden nodes find the interactions of smooth columns well enough
    order = np.argsort(labels.folds, kind="stable")
    factors = [candidate.factor for candidate in candidates]
    terms = [
        _Term.of(frozenset([index]), factor.bins(base, encoded, matches)[order])
        for index, factor in enumerate(factors)
    ]
    columns = [t for t, c in zip(terms, candidates, strict=True) if c.crossable and t.size > 1]
    model = _AdditiveModel(labels, order)
    model.fit(terms)

    found: list[tuple[Factor, ...]] = []
    pairs, free = list(combinations(columns, 2)), MOST_COUNTS // labels.shape.size

    def crossed(first: _Term, second: _Term) -> tuple[Factor, ...]:
        return tuple(factors[index] for index in sorted(first.members | second.members))

    while pairs := [p for p in pairs if count_cells(crossed(*p)) <= min(free, _MOST_CELLS)]:
        z = [model.measure(*pair) for pair in pairs]
        if max(z) < _LEAST_Z:
            break
        first, second = pairs[int(np.argmax(z))]
        if model.least_measure(first, second) < _LEAST_HELD_OUT_Z:
            break
        found.append(crossed(first, second))
        if len(found) == MOST_CROSSES:
            break
        free -= count_cells(found[-1])
        new = _Term.of(first.members | second.members, first.bins * second.size + second.bins)
        terms.append(new)
        model.fit(terms[::-1], steps=1)
        pairs = [pair for pair, value in zip(pairs, z, strict=True) if value >= _RETRY_Z]
        pairs += [(new, column) for column in columns]
        taken = {term.members for term in terms}
        pairs = [(a, b) for a, b in pairs if a.members | b.members not in taken]
    return found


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
        self._values: dict[frozenset[int], np.ndarray] = {}  # each term's, as (outputs, bins)
        self._differentiate()

    def fit(self, terms: list[_Term], steps: int = _NEWTON_STEPS) -> None:
        """Newton steps, each of which solves its least squares one term at a time."""
        for term in terms:
            self._values.setdefault(term.members, np.zeros((len(self._scores), term.size)))
        bins = [term.bins.astype(np.intp) for term in terms]
        for _ in range(steps):
            for output, (g, h) in enumerate(zip(self._gradient, self._hessian, strict=True)):
                values = [self._values[term.members][output] for term in terms]
                self._scores[output] += _backfit(bins, values, g, h)
            self._differentiate()

    def least_measure(self, first: _Term, second: _Term) -> float:
        """The least `measure` on the cross folds that one version of the scores may use."""
        sets, chosen, _, _ = self._sources
        usable = np.repeat(sets[chosen[1:]].any(axis=1), np.diff(self._bounds), axis=1)
        return min(
            (self.measure(first, second, own) for own in usable if own.any()), default=np.inf
        )

    def measure(self, first: _Term, second: _Term, usable: np.ndarray | None = None) -> float:
        """The gain of crossing two terms, in standard deviations of its null."""
        work = np.empty((6, first.size * second.size))
        cells = first.bins, second.bins, second.size
        gain, variance = 0.0, _LEAST_VARIANCE
        for g, h in zip(self._gradient, self._hessian, strict=True):
            g, h = (g, h) if usable is None else (g * usable, h * usable)
            own_gain, own_variance = measure_cross(*cells, g, h, self._bounds, _RIDGE, work)
            gain, variance = gain + own_gain, variance + own_variance
        return gain / variance**0.5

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


def _backfit(
    all_bins: list[np.ndarray], all_values: list[np.ndarray], gradient: np.ndarray, h: np.ndarray
) -> np.ndarray:
    """Update each term's values in place, and return the change in each row's score."""
    curvatures = [np.bincount(bins, h) + _RIDGE for bins in all_bins]
    change = np.zeros(len(gradient))
    for _ in range(_SWEEPS):
        for bins, values, curvature in zip(all_bins, all_values, curvatures, strict=True):
            step = (np.bincount(bins, gradient - h * change) - _RIDGE * values) / curvature
            step = step.clip(-_LONGEST_STEP, _LONGEST_STEP)
            values += step
            change += step.take(bins)
    return change
